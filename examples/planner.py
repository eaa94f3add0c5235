"""A leaver that simulates many action sequences at each tick, with `get_state` and `set_state`."""

import numpy as np

import hs_envs

EPISODES, CANDIDATE_COUNT, DEPTH, DOOR = 20, 1024, 12, (-9, 6.5)
rng = np.random.default_rng(0)
options = {"policies": {"blocker": "scripted"}, "autoreset": "disabled"}
world = hs_envs.Worlds("leave_block", 1, **options)
candidates = hs_envs.Worlds("leave_block", CANDIDATE_COUNT, **options)

escapes = 0
for episode in range(EPISODES):
    world.reset(seed=episode)
    plan = np.full(DEPTH, 8)
    while not world.ended[0]:
        # Variations on the best plan so far, the first of which is that plan itself.
        changed = rng.random((DEPTH, CANDIDATE_COUNT)) < np.linspace(0, 1, CANDIDATE_COUNT)
        plans = np.where(changed, rng.integers(9, size=changed.shape), plan[:, None])
        candidates.set_state(world.get_state())
        score = sum(
            100 * 0.9**t * candidates.step([actions]).rewards[0] for t, actions in enumerate(plans)
        )
        score -= np.linalg.norm(candidates.positions[:, 0] - DOOR, axis=1)
        plan = plans[:, score.argmax()]
        escapes += world.step([[plan[0]]]).terminated[0]
        plan = np.roll(plan, -1)
print(f"Escape rate: {escapes / EPISODES:.3f}")
