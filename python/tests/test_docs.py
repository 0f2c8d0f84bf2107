import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/python.md"
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)


@pytest.mark.parametrize("index", range(3))
def test_each_example_runs(run, index):
    code = """
        import contextlib, sys
        with contextlib.redirect_stdout(sys.stderr):
            exec(sys.argv[1])
        print(True)
    """
    assert len(EXAMPLES) == 3
    assert run("wheels-13", code, EXAMPLES[index])
