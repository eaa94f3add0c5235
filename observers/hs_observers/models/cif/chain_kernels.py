"""Compiled inference in a hidden semi-Markov model. `Chain` documents the arguments.

The hidden state is a field and its age, which is the number of steps for which it has lasted.
"""

import math
from typing import NamedTuple

from hs_envs.common.jit import force_inline, kernel, reduction_kernel
from hs_envs.common.typing import FloatArray, IndexArray


class LogChain(NamedTuple):
    """The log probabilities of a `Chain`.

    Attributes:
        start: Shape (fields,), of the first field.
        incoming: Shape (fields, fields), of the transition to the row's field from the column's.
        survival: Shape (fields, ages), of lasting at least 1, 2, ... steps.
        hazards: Shape (fields, ages), of ending at each age.
        tail: Shape (fields,), of lasting one more step beyond the last age.
    """

    start: FloatArray
    incoming: FloatArray
    survival: FloatArray
    hazards: FloatArray
    tail: FloatArray


@force_inline
def _get_log_survival(chain: LogChain, field: int, duration: int) -> float:
    """Return the log probability that `field` lasts at least `duration` steps."""
    age = min(duration, chain.survival.shape[1])
    return float(chain.survival[field, age - 1] + (duration - age) * chain.tail[field])


@force_inline
def _get_log_duration(chain: LogChain, field: int, duration: int) -> float:
    """Return the log probability that `field` lasts exactly `duration` steps."""
    hazard = chain.hazards[field, min(duration, chain.hazards.shape[1]) - 1]
    return float(_get_log_survival(chain, field, duration) + hazard)


@reduction_kernel
def subtract_row_maxima(values: FloatArray, maxima: FloatArray, output: FloatArray) -> None:
    """Write each row's maximum, and the row minus that maximum, clipped at −200."""
    for row in range(len(values)):
        maximum = -1e300
        for field in range(values.shape[1]):
            maximum = max(maximum, values[row, field])
        maxima[row] = maximum
        for field in range(values.shape[1]):
            output[row, field] = max(values[row, field] - maximum, -200.0)


@reduction_kernel
def run_forward(
    chain: tuple[FloatArray, FloatArray, FloatArray],
    likelihoods: FloatArray,
    lengths: IndexArray,
    beliefs: FloatArray,
    scratch: FloatArray,
    normalizers: FloatArray,
) -> None:
    """Run the forward algorithm. `chain` is the start, incoming and hazard probabilities.

    A belief is the distribution of the next observation's field and age. Each row of `likelihoods`
    is replaced by that belief's marginal over fields.
    """
    start, incoming, hazards = chain
    (n_fields, age_count), t = hazards.shape, 0
    ending, surviving = scratch[0], scratch[1]
    for sequence in range(len(lengths)):
        belief, is_new = beliefs[sequence], True
        for field in range(n_fields):
            is_new &= belief[field, 0] == 0
        for field in range(n_fields if is_new else 0):
            belief[field, 0] = start[field]
        for _ in range(lengths[sequence]):
            row, normalizer = likelihoods[t], 0.0
            for field in range(n_fields):
                mass = 0.0
                for age in range(age_count):
                    mass += belief[field, age]
                normalizer += mass * row[field]
            normalizers[t] = normalizer
            for field in range(n_fields):
                by_age, factor, ended, survived = belief[field], row[field] / normalizer, 0.0, 0.0
                for age in range(age_count):
                    mass = by_age[age] * factor
                    mass = mass if mass > 1e-150 else 0.0  # denormal numbers are slow
                    ended += mass * hazards[field, age]
                    surviving[age] = mass - mass * hazards[field, age]
                    survived += surviving[age]
                by_age[0] = 0.0
                for age in range(age_count - 1):
                    by_age[age + 1] = surviving[age]
                by_age[age_count - 1] += surviving[age_count - 1]
                ending[field], row[field] = ended, survived
            for field in range(n_fields):
                entering = 0.0
                for source in range(n_fields):
                    entering += ending[source] * incoming[field, source]
                belief[field, 0] += entering
                row[field] += entering
            t += 1


@reduction_kernel
def run_viterbi(
    chain: LogChain,
    reversed_durations: FloatArray,
    log_densities: FloatArray,
    lengths: IndexArray,
    scratch: tuple[FloatArray, FloatArray, IndexArray, FloatArray, FloatArray],
    labels: IndexArray,
) -> float:
    """Write the most probable `labels`, and return their log probability.

    `reversed_durations` is the log probability of each duration, from the longest to the shortest.
    `entries[field, t]` is the best path that enters the field at t, minus the field's cumulative
    log density before t. `exits[t, field]` is the best path that leaves it after t. Among entries
    in the geometric tail only the best matters: `tail_best` is its value, `tail_starts` its time.
    """
    entries, exits, tail_starts, cumulative, tail_best = scratch
    (n_fields, age_count), offset, total = chain.survival.shape, 0, 0.0
    incoming, tail = chain.incoming, chain.tail
    for length in lengths:
        for field in range(n_fields):
            cumulative[field], tail_best[field] = 0.0, -1e300
        for t in range(length):
            for field in range(n_fields):
                best = chain.start[field] if t == 0 else -1e300
                for source in range(n_fields if t else 0):
                    best = max(best, exits[t - 1, source] + incoming[field, source])
                entries[field, t] = best - cumulative[field]
                cumulative[field] += log_densities[offset + t, field]
                tail_best[field] += tail[field]
                tail_starts[t, field] = tail_starts[t - 1, field] if t else 0
                oldest = t - age_count
                if oldest >= 0 and entries[field, oldest] + tail[field] > tail_best[field]:
                    tail_best[field] = entries[field, oldest] + tail[field]
                    tail_starts[t, field] = oldest
            window = min(t + 1, age_count)
            for field in range(n_fields):
                recent = entries[field, t + 1 - window :]
                durations = reversed_durations[field, age_count - window :]
                best = tail_best[field] + reversed_durations[field, 0]
                for index in range(window):
                    best = max(best, recent[index] + durations[index])
                exits[t, field] = best + cumulative[field]

        # Backtrack one segment at a time, each from its last step t.
        t, next_field = length - 1, -1
        while t >= 0:
            label, segment_start, best = 0, 0, -1e301
            for field in range(n_fields if next_field >= 0 else 0):
                if exits[t, field] + incoming[next_field, field] > best:
                    label, best = field, exits[t, field] + incoming[next_field, field]
            best = -1e301
            for field in range(n_fields) if next_field < 0 else range(label, label + 1):
                for age in range(min(t, age_count) + 1):
                    start = t - age if age < age_count else tail_starts[t, field]
                    score = entries[field, start] + _get_log_survival(chain, field, t - start + 1)
                    if next_field < 0:  # the last segment is right-censored
                        score += cumulative[field]
                    else:
                        last = min(age, age_count - 1)
                        score += reversed_durations[field, -1 - last] - chain.survival[field, last]
                    if score > best:
                        label, segment_start, best = field, start, score
            total += best if next_field < 0 else 0.0
            labels[offset + segment_start : offset + t + 1].fill(label)
            t, next_field = segment_start - 1, label
        offset += length
    return total


@kernel
def run_greedy(
    chain: LogChain,
    log_densities: FloatArray,
    lengths: IndexArray,
    states: IndexArray,
    best_scores: FloatArray,
    labels: IndexArray,
) -> None:
    """Write each observation's best field given the previous one's, and that field's score."""
    (n_fields, age_count), t = chain.survival.shape, 0
    for sequence in range(len(lengths)):
        current, age = states[sequence]
        for _ in range(lengths[sequence]):
            best_scores[t] = -math.inf
            for field in range(n_fields):
                prior = chain.incoming[field, current] if age else chain.start[field]
                if age_count == 1 and age:  # in an HMM, the prior does not depend on the age
                    stay = chain.tail[current]
                    prior = stay if field == current else prior + math.log1p(-math.exp(stay))
                elif age and field == current:
                    prior = _get_log_survival(chain, current, age + 1)
                score = log_densities[t, field] + (prior if n_fields > 1 else 0.0)
                if score > best_scores[t]:
                    best_scores[t], labels[t] = score, field
            current, age = labels[t], age + 1 if labels[t] == current else 1
            t += 1
        states[sequence, 0], states[sequence, 1] = current, age


@kernel
def run_gibbs(
    chain: LogChain,
    log_densities: FloatArray,
    lengths: IndexArray,
    temperature: float,
    uniforms: FloatArray,
    scratch: tuple[IndexArray, FloatArray],
    labels: IndexArray,
) -> None:
    """Sample each label in turn, given the segments to its left and right."""
    right_lengths, logits = scratch
    n_fields, offset = len(chain.start), 0
    for length in lengths:
        path = labels[offset : offset + length]
        right_lengths[length] = left_length = 0
        for t in range(length - 1, -1, -1):
            continues = t + 1 < length and path[t + 1] == path[t]
            right_lengths[t] = right_lengths[t + 1] + 1 if continues else 1
        for t in range(length):
            left, right = path[t - 1] if t else -1, path[t + 1] if t + 1 < length else -1
            right_length, maximum = right_lengths[t + 1], -math.inf
            for field in range(n_fields):
                score, duration = log_densities[offset + t, field], 1
                if field == left:
                    duration += left_length
                elif left < 0:
                    score += chain.start[field]
                else:
                    transition = chain.incoming[field, left]
                    score += _get_log_duration(chain, left, left_length) + transition
                if field == right:
                    duration += right_length
                elif right >= 0:
                    transition = chain.incoming[right, field]
                    score += _get_log_duration(chain, right, right_length) + transition
                logits[field] = (score + _get_log_duration(chain, field, duration)) / temperature
                maximum = max(maximum, logits[field])
            total, label = 0.0, 0
            for field in range(n_fields):  # the logits become cumulative weights
                logits[field] = total = total + math.exp(logits[field] - maximum)
            for field in range(n_fields - 1):
                label += logits[field] < uniforms[offset + t] * total
            path[t], left_length = label, left_length + 1 if label == left else 1
        offset += length
