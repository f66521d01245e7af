import os

import pytest
from cohort_runs import page_cases, rows, run, save
from label_stacks import ventricles

from tf_cardio.core.errors import CardioError
from tf_cardio.pipelines.cohort.decisions import read_decisions

LABELS = {"007": "La", "b": "Lb"}
HEADING = "case,decision,comment,labels,decided_at\n"
CLEAN = f'{HEADING}007,excluded,"Blurred, ü",La,2025-01-02T10:00:00.000Z\n'


def read(folder, text, name="decisions.csv", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return {
        name: (d.on(LABELS[name]), d.comment) for name, d in read_decisions(folder, LABELS).items()
    }


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace('"Blurred; ü"', "Blurred, ü"),
        "Second reading,,\n\n" + CLEAN + ",,,,\n\n",
        CLEAN.replace("007", "7"),
        'Comment,Case,Decision\n"Blurred, ü",007, Exclude\n',
    ],
    ids=["windows", "semicolons", "title", "lost_zeros", "by_hand"],
)
def test_a_file_from_a_spreadsheet_reads_as_the_clean_one(tmp_path, text):
    assert read(tmp_path, text) == {"007": ("excluded", "Blurred, ü")}


def test_the_latest_decision_of_all_files_counts(tmp_path, capsys):
    read(tmp_path, CLEAN + "b,accepted,,Lb,2025-01-02T10:00Z\ngone,accepted\n")
    assert "1 row(s) for no case here, such as 'gone'" in capsys.readouterr().err
    os.utime(tmp_path / "decisions.csv", (1, 1))
    # The first is earlier, in another time zone. The second is the same row, edited by hand.
    later = "007,accepted,,La,2025-01-02T11:00+02:00\nb,excluded,'-1,Lb,2025-01-02T10:00Z\n"
    assert read(tmp_path, HEADING + later, "decisions (1).csv") == {
        "007": ("excluded", "Blurred, ü"),
        "b": ("excluded", "-1"),
    }


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        (CLEAN, "cp1252", "not UTF-8"),
        (CLEAN.replace("excluded", "maybe"), "utf-8", "line 2: 'maybe' is no decision"),
        (CLEAN.replace("2025-01-02T", "01/02/2025 "), "utf-8", "line 2: '01/02/2025"),
        (CLEAN.replace('"', ""), "utf-8", "line 2: too many cells"),
        (CLEAN[:62], "utf-8", "damaged"),
        ("name,ok\n", "utf-8", "lacks the columns"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, text, encoding, cause):
    with pytest.raises(CardioError, match=cause):
        read(tmp_path, text, encoding=encoding)


def test_a_decision_outlasts_another_model_with_the_same_labels_and_its_file_stays(tmp_path):
    scan, output = save(tmp_path / "a.nii", ventricles()), tmp_path / "out"
    run([scan], output)
    text = f"{HEADING}a,accepted,Fine,{page_cases(output)['a']['labels']},\n"
    (output / "decisions.csv").write_text(text)
    run([scan], output, model="newer")
    assert rows(output)["a"]["decision"] == "accepted"
    # The same volumes, in another place.
    run([save(scan, ventricles().with_array(ventricles().array[::-1]))], output)
    assert (rows(output)["a"]["decision"], rows(output)["a"]["comment"]) == ("stale", "Fine")
    assert (output / "decisions.csv").read_text() == text
