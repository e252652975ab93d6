from evenhand.report.tables import Table

TABLE = Table(["method", "last", "old"], [["=a|b_<i>", "1.50 ± 0.25", "-"], ["c", "-2.00", "3"]])


def test_csv_holds_numbers_and_no_formula():
    assert TABLE.csv() == "method,last,last sd,old\n'=a|b_<i>,1.50,0.25,\nc,-2.00,,3\n"


def test_markdown_keeps_its_columns_and_shows_markup_as_text():
    assert TABLE.markdown().splitlines()[1:3] == [
        "|---|--:|--:|",
        r"| =a\|b\_\<i\> | 1.50 ± 0.25 | - |",
    ]


def test_latex_escapes_what_it_would_run():
    lines = TABLE.latex().splitlines()
    assert lines[0] == r"\begin{tabular}{lrr}"
    assert lines[4] == r"=a\textbar{}b\_\textless{}i\textgreater{} & 1.50 $\pm$ 0.25 & - \\"
    assert r"\textbackslash{}input\{x\} \%" in Table(["a"], [[r"\input{x} %"]]).latex()
