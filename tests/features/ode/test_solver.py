"""The numpy solver and its stops, against closed forms and scipy."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from bayesfit.errors import InputError
from bayesfit.features.ode.solver import Problems, solve
from bayesfit.features.ode.stops import Switch, find_stops


def solved(rates, initial, constants, times):
    """A lane for each column of `constants`."""
    constants, times = np.array(constants, dtype=float), np.array([0, *times], dtype=float)
    lanes = np.arange(constants.shape[1])
    out = np.full((len(initial), len(lanes), len(times)), np.nan)
    initial = np.repeat(np.array(initial, dtype=float)[:, None], len(lanes), axis=1)
    ends = 0 * lanes, 0 * lanes + len(times) - 1
    problems = Problems(lambda t, y, c: np.array(rates(t, y, c)), times, initial, constants, *ends, lanes)
    return out[:, :, 1:], solve(problems, 1e-8, out)


def predation(t, y, c):
    return [y[0] * (c[0] - 0.03 * y[1]), y[1] * (0.02 * y[0] - 0.8)]


def robertson(t, y, c):
    return [-c[0] * y[0] + 1e4 * y[1] * y[2], c[0] * y[0] - 1e4 * y[1] * y[2] - 3e7 * y[1] ** 2, 3e7 * y[1] ** 2]


def chain(t, y, c):
    return [-c[0] * y[0], *(c[0] * (y[k] - y[k + 1]) for k in range(len(y) - 1))]


SYSTEMS = {
    "cycles": (predation, [30, 4], [0.3, 0.5, 2], np.arange(1, 41), False),
    "long chain from zero": (chain, [1] + [0] * 9, [0.5, 3], [0.5, 2, 8], False),
    "forced from zero": (lambda t, y, c: [np.sin(c[0] * t) - y[0]], [0], [1, 9], [0.1, 3, 10], False),
    "stiff kinetics": (robertson, [1, 0, 0], [0.02, 0.04], [1e-4, 1, 40, 1e4, 1e6], True),
    "stiff and forced": (lambda t, y, c: [c[0] * (np.cos(t) - y[0])], [0], [1, 1e5], [1, 2, 7], True),
    "relaxation": (lambda t, y, c: [y[1], c[0] * (1 - y[0] ** 2) * y[1] - y[0]], [2, 0], [300], [100, 400], True),
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_agrees_with_scipy(name):
    rates, initial, constants, times, is_stiff = SYSTEMS[name]
    found, effort = solved(rates, initial, [constants], times)
    assert (effort.stiff_lanes > 0) == is_stiff
    for lane, constant in enumerate(constants):
        exact = solve_ivp(rates, (0, times[-1]), initial, "LSODA", times, args=([constant],), rtol=1e-11, atol=1e-18)
        np.testing.assert_allclose(found[:, lane], exact.y, rtol=1e-5)


@pytest.mark.parametrize(("size", "pace"), [(1e-15, 1), (1e15, 1e-9), (1, 1e9)])
def test_any_units_and_a_deep_decay_keep_their_digits(size, pace):
    times = np.array([1, 10, 35])
    found = solved(lambda t, y, c: [-c[0] * y[0]], [size], [[1 / pace]], pace * times)[0]
    np.testing.assert_allclose(found[0, 0], size * np.exp(-times), rtol=1e-6)


def test_a_lane_that_blows_up_spoils_no_other():
    found = solved(lambda t, y, c: [c[0] * y[0] ** 2], [1], [[-1, 0.4, 1e30, np.nan]], [1, 2, 3])[0][0]
    np.testing.assert_allclose(found, [[1 / 2, 1 / 3, 1 / 4], [1 / 0.6, 5, np.nan], [np.nan] * 3, [np.nan] * 3], 1e-6)


def test_a_jump_between_stops_is_crossed():
    found = solved(lambda t, y, c: [1.0 * (t > c[0])], [0], [[0.3, 1.7]], [1, 2])[0][0]
    np.testing.assert_allclose(found, [[0.7, 1.7], [0, 0.3]], rtol=1e-6)


def test_stops_merge_repeats_and_find_every_jump():
    days, pulses = Switch(lambda s, t: t // 24, None), Switch(lambda s, t: 1.0 * (t % 24 < 0.001), None)
    stops = find_stops(np.array([1, 0, 0, 0]), np.array([0.0, 50, 24, 50]), np.zeros(2), [days, pulses], [])
    np.testing.assert_allclose(stops.elapsed, [0, 0.001, 24, 24.001, 48, 48.001, 50, 0])
    assert stops.of_rows.tolist() == [7, 6, 2, 6]
    assert [ends.tolist() for ends in stops.pieces()] == [[0, 1, 2, 3, 4, 5], [1, 2, 3, 4, 5, 6]]


def test_endless_jumps_are_refused():
    with pytest.raises(InputError, match="jump over 10,000 times"):
        find_stops(np.array([0]), np.array([1e9]), np.zeros(1), [Switch(lambda s, t: t // 1, None)], [])
