"""`otdp-sim sweep` on programs that save their results in files, and print nothing."""

import json
import sqlite3
import sys
from contextlib import closing

import numpy as np
import pytest

from sims.sweep.computed import numbers_by_file
from sims.sweep.folder import Folder
from sims.sweep.formats import Unreadable, read_result
from sims.sweep.saved import count_saved, numbers_of
from tests.client.programs import python
from tests.clients import otdp_sim
from tests.sweep.test_command import CONNECT

MEASURE = """
    def read():
        return float(b"".join(iter(lambda: link.recv(1), b"\\n")))
    began, rows, retries, discarded = time.time(), [], 0, 0
    for volts in (2.5, 3.5, 4.5):
        link.sendall(query := b"VOLT %f;VOLT?\\n" % volts)
        try:
            reading = read()
        except TimeoutError:
            retries += 1
            if IS_CAREFUL:
                time.sleep(1)
                link.settimeout(0.1)
                try:
                    discarded += len(link.recv(99))
                except TimeoutError:
                    pass
            link.sendall(query)
            reading = read()
        rows.append((time.time() - began, retries, discarded, RESULT))
        time.sleep(1)
"""
AS_CSV = """
    with open(f"run-{os.getpid()}.csv", "w") as file:
        file.writelines(",".join(map(str, row)) + "\\n" for row in rows)
"""
INTO_SQLITE = """
    import sqlite3
    with sqlite3.connect("data.db") as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("CREATE TABLE IF NOT EXISTS data (id INTEGER PRIMARY KEY, t, retries, lost, value)")
        database.executemany("INSERT INTO data VALUES (NULL, ?, ?, ?, ?)", rows)
    os._exit(0)
"""


def sweep(folder, save, result="reading", *, is_careful=False):
    program = MEASURE.replace("RESULT", result).replace("IS_CAREFUL", str(is_careful))
    options = "--json", "--only", "psu:late:1"
    done = otdp_sim("sweep", "reference-psu", *options, *python(CONNECT + program + save), cwd=folder)
    report = json.loads(done.stdout or pytest.fail(done.stderr))
    return report["scenarios"][0], "\n".join(report["remarks"])


def test_a_shifted_reading_is_found_in_a_database_that_every_run_adds_to(tmp_path):
    scenario, _ = sweep(tmp_path, INTO_SQLITE)
    assert scenario["details"] == ["the files that it wrote hold 2 of its readings, and not 3"]


@pytest.mark.parametrize("save", [AS_CSV, INTO_SQLITE], ids=["csv", "sqlite"])
def test_a_shifted_reading_is_found_in_a_computed_column(tmp_path, save):
    scenario, _ = sweep(tmp_path, save, "reading**2")
    assert scenario["outcome"] == "wrong"
    assert [line.partition(" is ")[2] for line in scenario["details"]] == [
        "6.25, and not 12.25",
        "12.25, and not 20.25",
    ]


def test_times_and_counts_that_a_retry_changes_are_not_wrong_but_are_remarked_on(tmp_path):
    scenario, remarks = sweep(tmp_path, AS_CSV, "reading**2", is_careful=True)
    assert scenario["outcome"] == "recovered"
    assert "changed in 1 of the recovered runs" in remarks


def test_the_latency_of_a_retry_that_gets_the_late_reply_is_not_wrong(tmp_path):
    program = """
    for attempt in range(2):
        began = time.monotonic()
        link.sendall(b"VOLT 2.5;VOLT?\\n")
        try:
            reading = float(link.recv(4))
            break
        except TimeoutError:
            pass
    with open("out.csv", "w") as file:
        print(reading, round(time.monotonic() - began, 4), file=file)
    """
    options = "--json", "--only", "psu:late:1"
    done = otdp_sim("sweep", "reference-psu", *options, *python(CONNECT + program), cwd=tmp_path)
    assert [each["outcome"] for each in json.loads(done.stdout)["scenarios"]] == ["recovered"]


def test_files_with_random_names_are_compared_in_no_order():
    first = numbers_by_file({"0a1b2c3d.csv": b"2.5", "fa1b2c3d.csv": b"3.5"})
    second = numbers_by_file({"1a1b2c3d.csv": b"3.5", "ea1b2c3d.csv": b"2.5"})
    assert first["*.csv"].values == second["*.csv"].values == [2.5, 3.5]


def test_the_report_names_what_is_not_watched(tmp_path):
    save = """
    import pickle
    with open("data.pickle", "wb") as file, open("pid.txt", "w") as other:
        pickle.dump(rows, file)
        print(os.getpid(), file=other)
    """
    scenario, remarks = sweep(tmp_path, save)
    assert scenario["outcome"] == "recovered"
    assert "data.pickle is not watched: it is not text" in remarks
    assert "pid.txt is not watched: it has no readings" in remarks
    assert "only its exit status and the devices' settings were watched" in remarks


def save_hdf5(path, array):
    with pytest.importorskip("h5py").File(path, "w") as file:
        file.create_dataset("run/volts", data=array, compression="gzip")


@pytest.mark.parametrize(
    ("name", "save"), [("a.npy", np.save), ("a.npz", np.savez_compressed), ("a.h5", save_hdf5)]
)
@pytest.mark.parametrize("kind", ["<f8", ">f4", [("volts", "f8")]], ids=str)
def test_the_readings_in_an_array_are_found(tmp_path, name, save, kind):
    save(tmp_path / name, np.array([[9.87654321, -0.1], [2.5, 3e-9]]).astype(kind))
    text, _ = read_result(tmp_path / name)
    assert count_saved([b"9.87654321,-0.1\n", b"+2.5E0\n3E-9\n", b"7.5\n"], [text]) == 4


def test_a_file_that_cannot_be_read_says_why(tmp_path, monkeypatch):
    np.save(tmp_path / "long.npy", np.zeros(200_001))
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    (tmp_path / "a.h5").write_bytes(b"\x89HDF\r\n\x1a\n\0")
    monkeypatch.setitem(sys.modules, "h5py", None)
    for name, reason in {"long.npy": "200,000", "pickled.npy": "cannot be read", "a.h5": "h5py"}.items():
        with pytest.raises(Unreadable, match=reason):
            read_result(tmp_path / name)


def test_a_run_that_adds_a_table_is_not_credited_with_the_earlier_ones(tmp_path):
    folder, runs = Folder(tmp_path), []
    for number, volts in enumerate([2.5, 2.5, 3.5]):
        folder.begin_run()
        with closing(sqlite3.connect(tmp_path / "data.db")) as database:
            database.execute(f"CREATE TABLE run{number} AS SELECT {volts}")
        runs.append(folder.end_run())
    folder.learn_appending(*runs[:2])
    assert [numbers_of(folder.new_text(run)["data.db"]) for run in runs] == [[2.5], [2.5], [3.5]]


def test_a_late_reply_may_serve_as_the_answer_to_its_own_retry(tmp_path):
    (tmp_path / "bench.toml").write_text(
        """
        [devices.psu]
        model = "reference-psu"
        values.voltage_measured = { signal = "formula", expression = "2.5 + t" }
        """
    )
    program = """
    link.sendall(b"MEAS:VOLT?\\n")
    try:
        reply = link.recv(99)
    except TimeoutError:
        link.sendall(b"MEAS:VOLT?\\n")
        time.sleep(1)
        reply = link.recv(99)
    with open("volts.txt", "wb") as file:
        file.write(reply.split()[0])
    """
    done = otdp_sim("sweep", "bench.toml", "--only", "psu:late:1", *python(CONNECT + program), cwd=tmp_path)
    assert done.stdout.endswith("1 scenario: 1 recovered\n"), done.stdout + done.stderr
