import pytest

from liequad.errors import UserError
from liequad.flight.vehicle import SHIPPED, load_vehicle

FDCL = SHIPPED["fdcl"].read_text(encoding="utf-8")


def test_fdcl_has_its_published_thrust_to_weight_ratio():
    vehicle = load_vehicle("fdcl")
    assert 4 * vehicle.thrust[1] / vehicle.weight == pytest.approx(2.2, abs=0.005)


@pytest.mark.parametrize(
    "saved",
    [
        FDCL.replace("\n", "\r\n").encode("utf-8-sig"),
        FDCL.encode("utf-16"),
        FDCL.replace("mass:", "\n\nMass:").replace("plus", "PLUS").encode(),
        FDCL.replace("0.035", "35e-3").encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_vehicle(tmp_path, saved):
    (tmp_path / "mine.yaml").write_bytes(saved)
    assert load_vehicle(tmp_path / "mine.yaml") == load_vehicle("fdcl")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2.15", "-2.15", r"mine.yaml: mass: Input should be greater than 0"),
        ("2.15", ".nan", r"mass: Input should be a finite number"),
        ("2.15", "21.5", r"cannot hover a mass of 21.5 kg"),
        ("0.035", "0.35", r"inertia: no body has"),
        ("arm:", "amr:", r"Unknown key 'amr'. Did you mean 'arm'"),
        ("arm:", "mass: 1\narm:", r"'mass' is given twice"),
        ("2.15", "!!python/object/apply:os.getcwd []", r"cannot be read as YAML"),
        ("2.15", "[" * 5000, r"cannot be read as YAML"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_file_is_refused_with_the_cause(tmp_path, old, new, message):
    (tmp_path / "mine.yaml").write_text(FDCL.replace(old, new), encoding="utf-8")
    with pytest.raises(UserError, match=message):
        load_vehicle(tmp_path / "mine.yaml")
