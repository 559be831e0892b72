"""Fixation files as people save them."""

import json

import pytest

from ocsod.evaluate.fixations.recording import MAX_FIXATIONS, Recording
from ocsod.schemas.errors import OcsodError

HEADER = "image,subject,x,y\n"
READ = {"a": [(0, 394.512, 1.25), (0, 30, 40), (1, 5, 6)], "b.1": [(0, 7, 8)]}


def read(path, text, **options):
    path.write_bytes(text.encode())
    photos = Recording.read(path, **options).photos
    return {stem: list(zip(each.subjects, each.x, each.y, strict=True)) for stem, each in photos.items()}


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a.jpg,s1,394.512,1.25\na.jpg,s1,30,40\nb.1,s1,7,8\na.jpg,s2,5,6\n",
        "\ufeffStudy 2;;;\r\n;;;\r\nY (px);X (px);Participant ID;Stimulus\r\n1,250;394,512;S1;set\\a.JPG\r\n"
        ";;;\r\n40;30;s1;set\\a.JPG\r\n6;5;S2;set\\a.JPG\r\n8;7;S1;set\\b.1.png\r\n",
        "File name\tObserver\tFixation X\tFixation Y\n a \t1\t394.512\t1.25\na\t1\t3e1\t40\na\t2\t5\t6\n"
        "File name\tObserver\tFixation X\tFixation Y\nb.1\t1\t7\t8",
        "image,RECORDING_SESSION_LABEL,CURRENT_FIX_X,CURRENT_FIX_Y\n"
        "a,1,394.512,1.25\na,1,30,40\na,2,5,6\nb.1,1,7,8",
        "MediaName,ParticipantName,FixationIndex,FixationPointX (MCSpx),FixationPointY (MCSpx)\n"
        ",1,,,\na,1,,,\n"
        "a,1,1,394.512,1.25\na,1,1,394.512,1.25\na,1,2,30,40\nb.1,1,3,7,8\na,2,1,5,6\na,2,1,5,6\n",
    ],
)
def test_a_spreadsheets_csv_reads_like_a_clean_one(tmp_path, text):
    assert read(tmp_path / "f.csv", text) == READ
    assert read(tmp_path / "f.csv", text, drop_first=True) == {"a": [(0, 30, 40)], "b.1": []}


def scanpaths(**fields):
    return json.dumps([{"name": "a.jpg", "subject": 1, "X": [840, 9], "Y": [525, 9]} | fields])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("f.csv", "a,1,2,3\n", "needs a header"),
        ("f.csv", HEADER, "holds no fixations"),
        ("f.csv", HEADER + "a,1,left,3\n", "line 2: x is 'left'"),
        ("f.csv", HEADER + 'a,1,5,3\na,1,"1,234",3\n', "line 3: x is '1,234'"),
        ("f.csv", HEADER + "a,1,2,5,3,5\n", "line 2 has more cells"),
        ("f.csv", HEADER + "a,1,2,3\n,1,2,3\n", "line 3 names no photo"),
        ("f.csv", HEADER + "a,1,0.2,0.3\n", "fractions"),
        ("f.csv", HEADER + "art/1.jpg,1,2,3\nsocial/1.jpg,1,2,3\n", "'art/1.jpg' and 'social/1.jpg'"),
        ("f.csv", HEADER + "a,1,2,3\n" * (MAX_FIXATIONS + 1), "raw samples"),
        ("f.csv", "image,x,y,width,height\na,5,5,80,60\na,5,5,40,30\n", "more than one size"),
        ("f.csv", "image,x,y,width,height\na,5,5,1e9,60\n", "line 2: width and height"),
        ("f.json", '{"images": []}', "not a list of scanpaths"),
        ("f.json", scanpaths(Y=[525]), "differ in length"),
        ("f.json", scanpaths(X=[256, 500], Y=[160, 300], condition="freeview"), "rescaled copy"),
        ("f.json", scanpaths(X=[320, 600], Y=[240, 9], name="000000000009.jpg"), "rescaled copy"),
        ("f.json", scanpaths(X=[0.5, 0.2], Y=[0.5, 0.9]), "fractions"),
        ("f.json", scanpaths(width=0, height=5), "scanpath 0: width and height"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name, text, message):
    with pytest.raises(OcsodError, match=f"{name}.*{message}"):
        read(tmp_path / name, text)
