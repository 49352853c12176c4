"""Tables with categories, missing values and dates of every form."""

from pathlib import Path

columns = [
    ["red", "red", "NA", "été", "7"],
    ["1.5", "", "-", "2", "True"],
    ["12 kg", "$3", "45%", "1", "2"],
    ["2013-07-24", "2013-07", "2014/7/24 5:06", "2013-07-24T05:06:07.5Z", "18:00"],
    ["7/24/13 12:05 AM", "1/2/99", "04.07.2013", '"Jul 4, 2013"', "29-Feb-12 1:00:00+02:00"],
]
for index, cells in enumerate(columns):
    rows = "".join(f"{cell},{row}.5,{'ab'[row % 2]}\n" for row, cell in enumerate(cells))
    Path(f"{index}-named").write_text("c,z,y\n" + rows)
    Path(f"{index}-bare").write_text(rows)
