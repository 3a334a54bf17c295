from pathlib import Path


def write_report(folder: Path, *, svg: bool = False) -> Path:
    return folder / "report.html"
