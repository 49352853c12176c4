"""Tables as various programs save them, each after a few choices of options."""

from pathlib import Path

tables = [
    "a,b,label\n1.5,2,cat\n-3e2,4,dog\n",
    '\ufeffTitle;;\r\n;;\r\na;b;label\r\n1,5;"1.234,5";0\r\n2;NA;1',
    ",0,1,2\n0,0.5,True,1\n1,0.25,False,0\n",
    '"a"\t"b"\n"1"\t0.5\t0.5\n"2"\t1\t0\n',
    "# a b\n1.0e+00  2.0e+00\n3 4\n",
    'label\n"two\nlines"\n"a ""b"""\n',
    "sep=|\r0|1|0\r1|0|0\r",
    "-1\n1\n300\n",
]
for index, table in enumerate(tables):
    for options in (0, 1, 2, 3, 7, 17, 91):
        Path(f"{index}-{options}").write_bytes(bytes([options]) + table.encode())
