"""Reads and checks a study. Its folder keeps the plan, since a later release may resolve the file otherwise."""

from pathlib import Path

import pydantic

from liequad.errors import UserError
from liequad.evaluation.study.grids import make_grids, within
from liequad.evaluation.study.jobs import Plan
from liequad.evaluation.study.layout import check_layout
from liequad.evaluation.study.spec import find_study, read_study
from liequad.evaluation.study.store import Store, read_json, write_json

_PLAN = pydantic.TypeAdapter(Plan)


def read_plan(name: str) -> Plan:
    """The plan of a study's file, or of a shipped study."""
    path = find_study(name)
    study = read_study(path)
    with within(str(path)):
        grids = make_grids(study)
        for grid in grids:
            with within(grid.name):
                check_layout(grid)
        # Only now, so that a slip in the file is reported without the seconds that importing the simulator takes.
        from liequad.evaluation.study.resolve import make_entries

        entries = make_entries(grids, path.parent)
    return Plan(path.stem, study.title or path.stem, study.description, grids, entries)


def _versions(store: Store) -> list[Path]:
    return sorted(store.plans.glob("[0-9][0-9][0-9][0-9].json"))


def keep_plan(plan: Plan, store: Store) -> None:
    """Add it to the folder's plans, unless it is the latest of them."""
    content, versions = _PLAN.dump_python(plan, mode="json"), _versions(store)
    # As text, since the order of the axes counts.
    if not versions or str((read_json(versions[-1]) or {}).get("plan")) != str(content):
        write_json(store.plans / f"{int(versions[-1].stem) + 1 if versions else 1:04}.json", {"plan": content})


def kept_plan(name: str | None, store: Store) -> Plan | None:
    """The plan in the file `name` if that is one of the folder's, or with no name its latest."""
    versions = _versions(store)
    if name is None and not versions:
        raise UserError(f"{store.folder} holds no study yet. Give a study's file, or a name such as smoke.")
    if (path := versions[-1] if name is None else Path(name).expanduser().resolve()) not in versions:
        return None
    try:
        return _PLAN.validate_python((read_json(path) or {}).get("plan"))
    except pydantic.ValidationError:
        raise UserError(f"{path} is damaged. Delete it, and give the study's file.") from None
