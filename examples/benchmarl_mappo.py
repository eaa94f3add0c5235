"""BenchMARL's MAPPO trains a team of two leavers, of which one must get out.

BenchMARL pins an older TorchRL, and a PyAV for videos that has no build for Python 3.14. Install it
without them in a directory of its own:

    pip install --no-deps --target out/benchmarl benchmarl 'torchrl<0.12' 'tensordict<0.12' tqdm
    PYTHONPATH=out/benchmarl python examples/benchmarl_mappo.py [STEPS]
"""

import sys
import tempfile
from functools import partial

from benchmarl.algorithms import MappoConfig
from benchmarl.environments.common import TaskClass
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from torchrl.data import Composite

from hs_agents.torchrl import BatchedEnv
from hs_envs import Entity, Scenario, Team


class HeiderSimmelTask(TaskClass):
    """A BenchMARL task whose `config` holds the keywords of `BatchedEnv`."""

    def get_env_fun(self, num_envs, continuous_actions, seed, device):
        keywords = {"continuous": continuous_actions, "seed": seed, "device": device}
        return partial(BatchedEnv, num_worlds=num_envs, with_state=True, **keywords, **self.config)

    def supports_continuous_actions(self):
        return True

    def supports_discrete_actions(self):
        return True

    def has_render(self, env):
        return True

    def max_steps(self, env):
        return env.worlds.scenario.max_ticks

    def group_map(self, env):
        return env.group_map

    def observation_spec(self, env):
        return Composite({key: env.full_observation_spec_unbatched[key] for key in env.group_map})

    def state_spec(self, env):
        return Composite(state=env.full_observation_spec_unbatched["state"])

    def action_spec(self, env):
        return env.full_action_spec_unbatched

    def info_spec(self, env):
        return None

    def action_mask_spec(self, env):
        return None

    @staticmethod
    def env_name():
        return "heider_simmel"


leaver = Entity("leaver", "leave")
scenario = Scenario(
    "team", [leaver, leaver, Entity("blocker", "block")], teams=[Team("leavers", ["leaver"])]
)
task = HeiderSimmelTask(scenario.name, {"scenario": scenario, "policies": {"blocker": "random"}})

config = ExperimentConfig.get_from_yaml()
config.max_n_frames = int(sys.argv[1]) if len(sys.argv) > 1 else 300_000
config.on_policy_n_envs_per_worker, config.on_policy_collected_frames_per_batch = 500, 15_000
config.on_policy_minibatch_size, config.on_policy_n_minibatch_iters = 1000, 3
config.prefer_continuous_actions, config.lr, config.gamma = False, 3e-3, 0.95
config.evaluation, config.loggers, config.create_json = False, [], False
model = MlpConfig.get_from_yaml()
model.num_cells = [64, 64]

with tempfile.TemporaryDirectory() as config.save_folder:
    experiment = Experiment(task, MappoConfig.get_from_yaml(), model, seed=0, config=config)
    experiment.run()
# The team's reward is the mean of its members', so one exit earns 0.5.
print(f"Escape rate: {2 * experiment.mean_return:.3f}")
