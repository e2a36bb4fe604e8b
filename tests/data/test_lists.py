from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cgda.data.lists import match_images, read_detections, read_split
from cgda.data.tables import read_table, write_csv
from cgda.errors import CgdaError

HEADER = "image,xmin,ymin,xmax,ymax,confidence\n"


def saved(folder, text):
    (folder / "list.csv").write_bytes(text.encode())
    return folder / "list.csv"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (HEADER + "a.png,1.5,2,1200.25,4,0.125\n", 2),
        (HEADER + 'a.png,1.5,2,"1,200.25",4,12.5%\n', 2),
        (
            "\ufeffRun 3\r\n\r\nFile Name;X min;Y min;X max;Y max;Score;\r\n;;;\r\na.png;1,5;2;1.200,25;4;0,125;\r\n",
            5,
        ),
        (HEADER.replace(",", "\t") + " a.png \t1.5\t2\t1200.25\t4\t1.25e-1", 2),
    ],
)
def test_detections_as_spreadsheets_save_them(tmp_path, text, line):
    assert read_detections(saved(tmp_path, text)).to_numpy().tolist() == [["a.png", 1.5, 2, 1200.25, 4, 0.125, line]]


def test_no_detections(tmp_path):
    detections = read_detections(saved(tmp_path, HEADER))
    assert detections.empty
    assert detections["confidence"].dtype == float


def test_split(tmp_path):
    split = read_split(saved(tmp_path, "Image,Role\n001,Labeled\n\nb.png,VAL\nb.png,val\n"))
    assert split.to_numpy().tolist() == [["", "001", "labelled", 2], ["", "b.png", "validation", 4]]


@pytest.mark.parametrize(
    ("read", "text", "words"),
    [
        (read_detections, HEADER + 'a.png,1,2,"1,200",4,1\n', "line 2: '1,200' may have a decimal or a thousands"),
        (read_detections, HEADER + "a.png,1,5,2,3,4,0,5\n", "line 2: 8 cells under 6 headings"),
        (read_detections, HEADER + "a.png,n/a,2,3,4,0.5\n", "line 2: xmin 'n/a' is not a number"),
        (read_detections, HEADER + "a.png,1,2,3,4,50\n", "not between 0 and 1"),
        (read_detections, HEADER + "a.png,9,2,3,4,0.5\n", "corners, not sizes"),
        (read_detections, HEADER + "a.png,.1,.2,.3,.4,0.5\n", "in pixels"),
        (read_split, "image,kind\na.png,test\n", "no column role"),
        (read_split, "image,role\na.png,tset\n", "line 2: role 'tset' is unknown"),
        (read_split, "image,role\na.png,test\na.png,ref\n", "line 3: image 'a.png' has another role"),
        (
            read_split,
            'image,role,note\na.png,test,"oops\nb.png,test,\n',
            "line 2: unexpected end of data. Close every quote",
        ),
        (read_split, "fold,image,role\nlow,a,test\nLow,b,test\n", "line 3: fold 'Low' is spelled another way"),
    ],
)
def test_refusals_name_the_line(tmp_path, read, text, words):
    with pytest.raises(CgdaError, match=words):
        read(saved(tmp_path, text))


def test_names_match_as_people_write_them():
    images = ["r1/images/a.png", "r2/images/a.png", "r2/images/É.png", "x.png", "X.png"]
    names = pd.Series(["R1\\images\\A.PNG", "e\u0301.png", "/home/me/r2/images/a.png", "X.png"], index=[7, 5, 3, 1])
    assert match_images(names, images, Path("s.csv")).to_dict() == {
        7: images[0],
        5: images[2],
        3: images[1],
        1: "X.png",
    }
    for name, words in {"a.png": "could be", "b.png": "not an image", "r1/É.png": "not an image"}.items():
        with pytest.raises(CgdaError, match=words):
            match_images(pd.Series([name]), images, Path("s.csv"))


def test_formulas_are_written_as_text(tmp_path):
    write_csv(pd.DataFrame({"=class": ["=1+1", "@a", "car"], "x": [-1.5, 2, 3]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "'=class,x\n'=1+1,-1.5\n'@a,2.0\ncar,3.0\n"


@given(st.lists(st.text("=+-@'\",;é a\n").map(str.strip), min_size=1))
def test_written_text_reads_back(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("table") / "out.csv"
    write_csv(pd.DataFrame({"image": texts, "role": "test"}), path)
    assert read_table(path, {}, ["image", "role"])["image"].tolist() == texts
