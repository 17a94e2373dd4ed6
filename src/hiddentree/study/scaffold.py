"""Creation of a study directory from the workflow files that ship with the package."""

from pathlib import Path

from hiddentree.atomic_files import write_atomically

# pyproject.toml includes the same paths in the wheel.
TEMPLATE_PATHS = (
    "Snakefile",
    "workflow",
    "config",
    "envs",
    "profiles",
    "data",
    "reports/README.md",
)


def create_study(directory: str | Path) -> tuple[int, list[Path]]:
    """Copy the workflow's files into ``directory``, without overwriting any.

    Return the number of files copied, and the paths that already existed.
    """
    package_directory = Path(__file__).parents[1]
    template_root = package_directory / "_study"
    if not template_root.is_dir():  # The package is a source checkout, not a wheel.
        template_root = package_directory.parents[1]
    source_by_destination = {
        Path(directory, source.relative_to(template_root)): source
        for name in TEMPLATE_PATHS
        for source in (template_root / name, *(template_root / name).rglob("*"))
        if source.is_file()
    }
    existing_paths = [path for path in source_by_destination if path.exists()]
    for destination in source_by_destination.keys() - existing_paths:
        with write_atomically(destination) as temporary_path:
            temporary_path.write_bytes(source_by_destination[destination].read_bytes())
    return len(source_by_destination) - len(existing_paths), existing_paths
