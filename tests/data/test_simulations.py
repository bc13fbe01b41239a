"""The pressure vessel and the tank."""

import numpy as np
import pytest
from scipy.integrate import quad

from fmeasure_keras.data import simulate_pressure_vessels, simulate_tanks

each_simulation = pytest.mark.parametrize("simulate", [simulate_pressure_vessels, simulate_tanks])


@pytest.mark.parametrize(("thickness", "cost"), [(0.0313, 4034.66), (0.2817, 4119.90)])
def test_vessels_cost_what_their_designs_do(thickness, cost):
    x, y = simulate_pressure_vessels(20, head_thickness=thickness, readings=1, spread=0)
    expected = [[cost if label else 4111.50, 13.836, 123.2019] for label in y]
    np.testing.assert_allclose(x, expected, atol=0.006)
    x, _ = simulate_pressure_vessels(5000, readings=1, spread=0.02)
    np.testing.assert_allclose(x[:, 1:].std(axis=0) / x[:, 1:].mean(axis=0), 0.02, rtol=0.05)


def test_a_tank_holds_the_integral_of_its_horizontal_sections():
    options = {"semi_axes": (3.2, 5.0), "positive_share": 0.5, "readings": 3}
    x, y = simulate_tanks(6, height_error=0, volume_error=0, **options)
    for row, label in zip(x, y, strict=True):
        a, b = (3.2, 5.0) if label else (4, 4)

        def section(h, a=a, b=b):
            scale = np.sqrt(1 - (1 - h / a) ** 2)
            return 2 * b * scale * 32 + np.pi * (b * scale) * (4 * scale)

        np.testing.assert_allclose(row[:3], [quad(section, 0, h)[0] for h in row[3:]], rtol=1e-5)


def test_tank_readings_are_off_by_up_to_their_errors():
    noisy, exact = (simulate_tanks(500, height_error=e, volume_error=9 * e)[0] for e in (0.3, 0))
    errors = np.abs(noisy - exact).reshape(500, 2, 10).max(axis=(0, 2))
    np.testing.assert_allclose(errors, [2.7, 0.3], rtol=0.01)


@each_simulation
def test_the_seed_settles_everything(simulate):
    (x, y), (again, _), (other, _) = (simulate(200, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(x, again)
    assert not np.array_equal(x, other)
    assert (x.dtype, y.shape, y.sum()) == ("float32", (200,), 20)


@each_simulation
@pytest.mark.parametrize("options", [{"positive_share": 10}, {"readings": 0}, {"seed": None}])
def test_a_simulation_names_what_is_wrong(simulate, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        simulate(10, **options)
