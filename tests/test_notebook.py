"""The tour runs in a real kernel, and its results are displayed."""

from pathlib import Path

import nbformat
from library_versions import requires
from nbclient import NotebookClient

TOUR = Path(__file__).parent.parent / "examples" / "tour.ipynb"


@requires("sklearn", "1.6")
def test_tour_runs_and_displays_tables_and_images(tmp_path):
    notebook = nbformat.read(TOUR, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = {
        cell.source.splitlines()[-1]: output.data
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        if output.output_type == "execute_result"
    }
    assert all("<table>" in outputs[line]["text/html"] for line in ("values", "ex.audit()"))
    assert [line for line in outputs if "image/png" in outputs[line]] == [
        line for line in outputs if ".plot(" in line
    ]
    assert (tmp_path / "report.html").exists()
