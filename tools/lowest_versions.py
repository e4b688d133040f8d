"""Prints constraints.txt with each lower bound of pyproject.toml in place of its pinned version."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent


def lower_bounds() -> dict[str, str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    declared = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    requirements = [Requirement(text) for text in declared]
    bounds: dict[str, str] = {
        canonicalize_name(requirement.name): clause.version
        for requirement in requirements
        for clause in requirement.specifier
        if clause.operator == ">="
    }
    for requirement in requirements:
        if canonicalize_name(requirement.name) not in bounds:
            raise SystemExit(f"{requirement.name} has no lower bound (>=) in pyproject.toml")
    return bounds


def main() -> None:
    bounds = lower_bounds()
    for name, version in bounds.items():
        print(f"{name}=={version}")
    for line in (ROOT / "constraints.txt").read_text().splitlines():
        if line.startswith("#") or canonicalize_name(Requirement(line).name) not in bounds:
            print(line)


if __name__ == "__main__":
    main()
