"""Files as people save them give the clean file's result, or a message that says what to do."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

HEADER = "name,x,y\n"
BODY = "a,1.5,2\nb,-40,9e1\nc,1.25,3\nd,-41.5,91\n"
CLEAN = HEADER + BODY
# Each pair lies at its mean, plus or minus (0.125, 0.5) and (0.75, 0.5).
INERTIA = "inertia 2.15625."


@pytest.fixture
def cluster(cli):
    def run(content, *options, output="out.csv"):
        Path("in.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return cli("cluster", "in.csv", "--k", "2", "-o", output, *options)

    return run


def written(path="out.csv", delimiter=","):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter, strict=True))


EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAME_TABLE = {
    "clean": (CLEAN,),
    "bom": ("\ufeff" + CLEAN,),
    "crlf": (CLEAN.replace("\n", "\r\n"),),
    "cr": (CLEAN.replace("\n", "\r"),),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 2),),
    "no last line end": (CLEAN.rstrip(),),
    "tabs": (CLEAN.replace(",", "\t"),),
    "quotes": (CLEAN.replace("1.5,2", '"1.5","2"'),),
    "blank lines": ("\n\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),),
    "title": ("Survey, 2024\nBy us\n\n" + CLEAN,),
    "padded title": ("Survey,,\n,,\n" + CLEAN,),
    "title after bom": ("\ufeffSurvey\r\n\r\n" + CLEAN,),
    "title of several cells": ("Survey,2024,\n\n" + CLEAN, "--skip-lines", "1"),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding", "utf-16"),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_forms_of_one_table(cluster, form):
    result = cluster(*SAME_TABLE[form])
    assert INERTIA in result.out
    assert "Columns used: x, y.\nColumns not used: name (text)." in result.out
    assert ("Passed over" in result.out) == ("title" in form or "blank" in form)
    rows = written()
    assert [row[:-1] for row in rows] == [line.split(",") for line in CLEAN.splitlines()]
    name, a, b, c, d = (row[-1] for row in rows)
    assert name == "cluster"
    assert a == c != b == d


@pytest.mark.parametrize(
    "arguments",
    [
        (CLEAN.replace(",", ";"),),
        (EUROPEAN, "--decimal-comma"),
        (EUROPEAN.partition("\n")[2], "--decimal-comma"),
        (EUROPEAN.partition("\n")[2].replace(";", " "), "--decimal-comma"),
        ('x,y\n"1,5",2\n-40,90\n"1,25",3\n"-41,5",91\n', "--decimal-comma"),
        (CLEAN.replace(",", " , "),),
        (CLEAN.replace(",", " "),),
        (CLEAN.replace(",", "   ").replace("\n", " \n "),),
        (CLEAN.replace("a,", "a" * 200_000 + ","),),
        (CLEAN.replace(",", " "), "--delimiter", " "),
        (CLEAN.replace("\n", ",\n"),),
        (CLEAN.replace("x,y", "x,x"),),
        (CLEAN.replace("x,y", ",y"),),
        (CLEAN.replace("x,y", "x,Unnamed: 2"),),
        (CLEAN.replace("a,", '"a ""b"", c" ,').replace("b,-", 'a 5" nail,-'),),
        ("# Survey\n# x, y, z\n" + BODY.replace(",", "  "), "--skip-lines", "2"),
        (CLEAN.replace("a,", "é,").encode("cp1252"), "--encoding", "cp1252"),
        ("name,2019,2020\n" + BODY, "--header"),
    ],
)
def test_other_spellings_give_the_same_fit(cluster, arguments):
    assert INERTIA in cluster(*arguments).out


def test_semicolons_and_decimal_commas_are_written_back(cluster):
    cluster(EUROPEAN, "--decimal-comma")
    assert written(delimiter=";")[1][:3] == ["a", "1,5", "2"]
    cluster(CLEAN, output="out.tsv")
    assert written("out.tsv", "\t")[1][:3] == ["a", "1.5", "2"]


def test_one_column_is_not_split_at_its_decimal_commas(cluster):
    assert "inertia 0.5." in cluster("1,5\n2,5\n9,25\n", "--decimal-comma").out


def test_no_header(cluster):
    result = cluster(BODY)
    assert INERTIA in result.out
    assert "first row was read as data" in result.out
    assert written()[0] == ["column1", "column2", "column3", "cluster"]
    assert "Read 3 rows" in cluster("1,2\n5,3\n6,4\n", "--no-header").out


@pytest.mark.parametrize(
    "content",
    [
        "country,1990,2000,2005\nx,1.5,2.5,3.1\ny,4,5,6\nz,7,8.2,9\n",
        "country,2020,2015,2010\nx,1500,2500,3100\ny,4000,500,60\nz,700,8200,900\n",
        "country,2020\nx,1500\ny,4000\nz,700\n",
        "sample,400.5,401.0,401.5\nx,100,900,300\ny,700,500,600\nz,7,800,90\n",
        "sample,400.5,407.1\nx,.1,.2\ny,.4,.5\nz,.7,.8\n",
        "dose,1,2,5,10,20,50\nx,9,3,7,1,8,2\ny,4,50,6,7,1,3\nz,7,8,2,9,40,1\n",
        "gene,17,3,12\nx,1.5,20.5,3.1\ny,14.2,5,6\nz,7,8.2,19\n",
        "0,1\n0,1\n1,1\n1,0\n",
        ",0\n0,0.5\n1,2.5\n2,1.5\n",
        "0\n0.5\n2.5\n-1.5\n",
    ],
    ids=lambda content: content.partition("\n")[0],
)
def test_numbers_that_could_be_names_need_a_flag(cluster, content):
    assert "--header or --no-header" in cluster(content).refusal
    assert "Read 3 rows" in cluster(content, "--header").out


@pytest.mark.parametrize(
    "content",
    [
        "3,17\n8,2\n5,11\n",
        "5.1,3.5,1.4,0.2,setosa\n4.9,3.0,1.4,0.2,setosa\n4.7,3.2,1.3,0.2,setosa\n",
        "Ada,1815,1852\nAlan,1912,1954\nEmmy,1882,1935\n",
        "10,20,30\n11,21,31\n15,25,35\n",
        "0,0\n0.1,0.3\n0.2,0.7\n",
        "1990,4.5\n1991,3.5\n1992,8\n",
    ],
    ids=lambda content: content.partition("\n")[0],
)
def test_ordinary_first_rows_are_data(cluster, content):
    assert "Read 3 rows" in cluster(content).out


@pytest.mark.parametrize("name", ["in.txt", "in.csv"])
@pytest.mark.parametrize("form", ["%.18e", "%8.2f"])
def test_savetxt(cli, name, form):
    rows = np.array([[1.5, 2], [-40, 90], [1.25, 3], [-41.5, 91]])
    np.savetxt(name, rows, fmt=form)
    assert INERTIA in cli("cluster", name, "--k", "2", "-o", "out.csv").out
    np.testing.assert_array_equal(pd.read_csv("out.csv").iloc[:, :2], rows)


def test_a_cell_of_several_lines_is_kept_and_reported(cluster):
    result = cluster('a,t\n1,x\n2,y\n4,"l1\nl2, more"\n')
    assert "into one row: 4-5." in result.out
    assert [row[1] for row in written()] == ["t", "x", "y", "l1\nl2, more"]


@pytest.mark.parametrize(
    "content",
    ["\nx\n1\n3\n9\n\n", "x,y\n1,2\n\n3,4\n \n9,9\n", "x,y\r\n\r\n1,2\r\n,\r\n3,4\r\n9,9"],
)
def test_every_blank_row_is_counted(cluster, content):
    assert "Read 3 rows.\nPassed over 2 blank rows." in cluster(content).out


@pytest.mark.parametrize(
    "name", ["Unnamed: 0", "Unnamed: 0.1", "__index_level_0__", "...1", "index", "level_0"]
)
def test_a_saved_index_is_not_used(cluster, name):
    content = f"{name},x\n0,1\n1,2\n2,8\n"
    assert f"used: x.\nColumns not used: {name} (an index)." in cluster(content).out
    assert f"Columns used: {name}." in cluster(content, "--columns", name).out


def test_a_measure_named_index_is_used(cluster):
    assert "Columns used: index, x." in cluster("index,x\n100,1\n104,2\n98,8\n").out


@pytest.mark.parametrize(
    ("content", "fragments"),
    [
        (CLEAN.replace("1.25", "1.2x"), ["'x'", "'1.2x'", "data row 3", "--exclude x"]),
        (CLEAN.replace("1.25", ""), ["'x' has no value in data row 3"]),
        (CLEAN.replace("1.25", "inf"), ["'inf'", "data row 3"]),
        ("x,y\n1,NA\n2,NA\n3,4\n5,-\n", ["'y' has no value in data row 1", "first of 3"]),
        ("x,y\n1,$5\n2,$6\n", ["'y'", "'$5'"]),
        ("x,y\n1,5%\n2,6%\n", ["'y'", "'5%'"]),
        ('x,y\n1,"1,200,000"\n2,"3,500,000"\n', ["'y'", "'1,200,000'"]),
        (EUROPEAN, ["'1,5'", "data row 1", "--decimal-comma"]),
        ("x\n7,5\n2,5\n3,5\n", ["Line 'x'", "--delimiter"]),
        (HEADER + "a,1\n" + BODY, ["'a,1' has 2 fields"]),
        (CLEAN + "e,1,2,3\n", ["'e,1,2,3' has 4 fields"]),
        (CLEAN + BODY * 5000 + "e,1\n", ["'e,1' has 2 fields"]),
        ("1,2\n" + BODY, ["Line '1,2'"]),
        ('x,name\n1,a\n2,b\n3,"c\n4,d\n5,e\n', ["quote", "line 4"]),
        ('a,t\n1,x\n2,"open\n3,y\n4,"z"\n5,w\n6,q', ["quote", "line 3"]),
        ('Title\nt,a\nx,1\n"open,2\n"z",4\nw,5\n', ["quote", "line 4"]),
        (CLEAN + BODY * 50 + '"e,1,2\n' + BODY, ["quote", "line 206"]),
        (CLEAN.replace("c,", '"Big" one,'), ["quote", "line 4"]),
        ("Survey,spring,\n" + CLEAN, ["'name, x, y'", "--skip-lines"]),
        (",Survey,\n" + CLEAN, ["'name, x, y'", "--skip-lines"]),
        (HEADER + ",cm,kg\n" + BODY, ["Data row 1, ', cm, kg'"]),
        (CLEAN + CLEAN, ["Data row 5, 'name, x, y'"]),
        (CLEAN.encode("utf-16-le"), ["--encoding"]),
        ("x;y\n1.200,5;2\n3;4\n", ["'1.200,5'", "--decimal-comma"]),
        ("x\n1\n\n3\n9", ["'x' has no value in data row 2"]),
        ('x\r\n""\r\n1\r\n \r\n9\r\n', ["data row 1", "first of 2"]),
        ("unit price\n1 200\n3 400\n5 600\n", ["'1 200'"]),
        ("name,2019,2020\n" + BODY, ["--header or --no-header"]),
        ("a,oops,2\n" + BODY, ["--header or --no-header"]),
        ("x,cluster\n1,0\n2,1\n", ["--label-column"]),
        ("a,b\nx,y\nz,w\n", ["No column", "a (text)"]),
        (CLEAN.replace("a,", "é,").encode("cp1252"), ["--encoding"]),
        ((CLEAN + BODY * 5000 + "é,1,2\n").encode("cp1252"), ["--encoding"]),
        (HEADER, ["no rows"]),
        ("\n", ["is empty"]),
        ("x,y\n1,2\n", ["--k is 2", "only 1 row."]),
    ],
    ids=lambda value: repr(value)[-40:],
)
def test_refusals(cluster, content, fragments):
    message = cluster(content).refusal
    assert [fragment for fragment in fragments if fragment not in message] == []
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


def test_a_point_beside_decimal_commas_is_refused(cluster):
    assert "'1.234'" in cluster("x;y\n1,5;2\n1.234;3\n", "--decimal-comma").refusal


def test_ids_dates_and_an_index_are_kept_but_not_used(cluster):
    content = ",id,day,x\n0,007,01.02.2024,1\n1,120,02.02.2024,2\n2,030,03.02.2024,8\n"
    result = cluster(content)
    assert "Columns used: x.\n" in result.out
    assert "column1 (an index), id (codes with leading zeros), day (text)" in result.out
    assert [row[:-1] for row in written()] == [line.split(",") for line in content.splitlines()]
    assert "Columns used: id, x.\n" in cluster(content, "--columns", "x", "id").out


def test_choosing_columns(cluster):
    content = CLEAN.replace("1.25", "?")
    assert "Columns used: y.\n" in cluster(content, "--exclude", "x").out
    assert "Columns used: y.\n" in cluster(content, "--columns", "y").out
    assert written()[3][1] == "?"
    assert "no column 'z'" in cluster(content, "--exclude", "z").refusal
    assert "'a' in data row 1" in cluster(content, "--columns", "name").refusal


def test_clustering_again(cluster):
    cluster(CLEAN)
    again = Path("out.csv").read_bytes()
    assert INERTIA in cluster(again, "--label-column", "second", "--exclude", "cluster").out
    assert written()[0] == ["name", "x", "y", "cluster", "second"]


def test_text_survives_and_formulas_become_text(cluster):
    kept = ["a, b", 'say "hi"', "two\nlines", " padded ", "#1", "Zoë", "-", "-5", "", "NA"]
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1"]
    with open("source.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("x", "=note"), *enumerate(kept + formulas, -3)])
    result = cluster(Path("source.csv").read_bytes())
    x, notes, _ = zip(*written(), strict=True)
    assert list(notes) == ["'=note", *kept, *(f"'{formula}" for formula in formulas)]
    assert x[1] == "-3"
    assert "before 6 cells" in result.out


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize(
    ("content", "doubt"),
    [
        (CLEAN + "All,-78.75,186\n", "totals"),
        (CLEAN + "All,-19.7,186\n", "totals"),
        (CLEAN + "All,,186\n", "totals"),
        (CLEAN + "e,-70,185\n", None),
        ("x,y\n1,5\n0,7\n0,4\n0,2\n1,3\n", None),
        ("x;y\n1.200;1\n950;2\n12.500;4\n", "In x, a number such as 1.200"),
        ("x;y\n1.200;1\n3.950;2\n12.500;4\n", "In x, a number such as 1.200"),
        ("x\ty\n1.200\t1\n950\t2\n12.500\t4\n", "In x, a number such as 1.200"),
        ("x,y\n1.200,1\n3.950,2\n12.500,4\n", None),
        ("x;y\n1.200;1\n0.950;2\n12.500;4\n", None),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_doubtful_readings_are_pointed_out(cluster, content, doubt):
    result = cluster(content, "--missing", "skip", "--json")
    warned = json.loads(result.out)["warnings"]
    assert [doubt in line for line in warned] == ([True] if doubt else [])
    assert result.err == "".join(f"gpu-unsup: warning: {line}\n" for line in warned)


@pytest.mark.parametrize("gap", ["#DIV/0!", "#VALUE!", "<NA>", "n.a.", r"\N", "..", "--"])
def test_gaps_do_not_make_a_column_text(cluster, gap):
    content = "x,y\n1,1.5\n9,2\n" + f"3,{gap}\n" * 3
    facts = cluster(content, "--missing", "skip", "--json").facts
    assert (facts["columns"], facts["skipped_rows"]) == (["x", "y"], 3)


def test_a_few_numbers_among_text_are_mentioned(cluster):
    assert "y (mostly text)" in cluster("x,y\n1,low\n2,high\n9,3\n").out


@pytest.mark.parametrize("ids", [("007", "NA", "120"), (" 120", " 007", " 31")])
def test_untidy_codes_are_still_codes(cluster, ids):
    content = "x,id\n" + "".join(f"{x},{code}\n" for x, code in enumerate(ids))
    assert "id (codes with leading zeros)" in cluster(content).out


def test_points_before_a_decimal_comma_group_thousands(cluster):
    cluster("x;y\n1.200,5;2\n-3.000.000,25;\n7;1\n", *["--decimal-comma", "--columns", "x"])
    assert written(delimiter=";")[1][0] == "1.200,5"
    assert (
        cluster(
            Path("in.csv").read_text(), "--decimal-comma", "--columns", "x", output="o.parquet"
        ).status
        == 0
    )
    assert pd.read_parquet("o.parquet")["x"].tolist() == [1200.5, -3000000.25, 7]


@pytest.mark.parametrize(
    ("encoding", "has_bom"),
    [("utf-8", False), ("utf-8-sig", True), ("cp1252", True), ("utf-16", True)],
)
def test_a_spreadsheets_file_gets_the_bom_that_it_needs(cluster, encoding, has_bom):
    cluster(CLEAN.replace("a,", "Zoë,").encode(encoding), "--encoding", encoding)
    start = "\ufeff" * has_bom + "name,x,y,cluster\nZoë,"
    assert Path("out.csv").read_bytes().startswith(start.encode())


def test_wrapped_and_blank_names_can_be_typed(cluster):
    content = 'y,"Sales\n(EUR)",\n1,2,5\n3,4,1\n9,9,2\n'
    facts = cluster(content, "--columns", "Sales (EUR)", "column3", "--json").facts
    assert facts["columns"] == ["Sales (EUR)", "column3"]
    assert written()[0] == ["y", "Sales\n(EUR)", "", "cluster"]


def test_one_row_without_a_header(cluster, run):
    cluster(BODY, "--save", "model")
    Path("new.csv").write_text("e,-40.5,92\n")
    assert run("predict model new.csv -o new.tsv").status == 0
    assert written("new.tsv", "\t")[1] == ["e", "-40.5", "92", written()[2][-1]]


def test_a_file_of_many_blocks_keeps_its_order_and_names_its_first_odd_row(cluster):
    lines = [f'"{"word " * 600}\n{row}",{row / 7},{row % 3}\n' for row in range(3000)]
    assert cluster(HEADER + "".join(lines)).status == 0
    assert [row[:-1] for row in written()] == written("in.csv")
    lines[1200], lines[1500] = "first,1\n", "second,1\n"
    assert "first,1" in cluster(HEADER + "".join(lines)).refusal
