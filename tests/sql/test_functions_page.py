import runpy
from pathlib import Path


def test_the_manuals_table_of_functions_is_up_to_date():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "sql_functions_page.py"))
    assert tool["PAGE"].read_text() == tool["page"](), "run tools/sql_functions_page.py"
