"""The moved install and its modulefiles, the tarball and the .deb, away from the checkout."""

import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, ROOT, STINT, environment, status_of, stint
from installing import assert_main_job_runs, needed_libraries, shell, write_main_data
from private_slurm import private_cluster

pytestmark = pytest.mark.slow

# Debian's two packages conflict, so tests/run.sh only unpacks Environment Modules.
UNPACKED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "stint/modules"
MODULE_SYSTEMS = {
    "lmod": "source /usr/share/lmod/lmod/init/bash",
    "tcl": f'module() {{ eval "$(tclsh {UNPACKED}/usr/lib/modulecmd.tcl bash "$@")"; }}',
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    shell(f"cmake --install {BUILD} --prefix {folder}/first")
    return (folder / "first").rename(folder / "it's moved")


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    shell(f"cpack --config {BUILD}/CPackConfig.cmake -B {folder}", cwd=folder)
    return folder


def without_checkout(folder):
    """Put before a command, it hides the checkout and the build from it and all that it starts."""
    hide = "; ".join(f"mount -t tmpfs none {path}" for path in (BUILD, ROOT))
    user = [] if os.getuid() == 0 else ["--map-current-user", "--keep-caps"]
    return ["unshare", "--mount", *user, "sh", "-ec", f'{hide}; cd {folder}; exec "$@"', "-"]


@pytest.fixture(scope="module")
def cluster(prefix, tmp_path_factory):
    """Started by the installed script. Its jobs see neither the checkout nor the build."""
    folder = tmp_path_factory.mktemp("cluster")
    script = [*without_checkout(folder), prefix / "share/stint/jobs/private-slurm.sh"]
    with private_cluster(folder, script=script) as cluster:
        assert cluster.run("srun", "--chdir=/", "ls", "-A", ROOT) == ""
        yield cluster


def loading(system, folder):
    return f"{MODULE_SYSTEMS[system]}\nmodule use {shlex.quote(str(folder))}\nmodule load stint"


@pytest.mark.parametrize("system", MODULE_SYSTEMS)
def test_module_load_init_and_sbatch(prefix, cluster, system):
    setup = loading(system, prefix / "share/stint/modulefiles")
    assert_main_job_runs(cluster, setup, prefix / "bin/stint")


@pytest.mark.parametrize("system", MODULE_SYSTEMS)
def test_a_linked_modulefile_loads_and_unloads(prefix, system):
    Path("site/stint").mkdir(parents=True)
    for file in (prefix / "share/stint/modulefiles/stint").iterdir():
        if (file.suffix == ".lua") == (system == "lmod"):
            Path("site/stint", file.name).symlink_to(file)

    shown = shell(
        f"""{loading(system, Path("site").absolute())}
        echo "$STINT_ROOT"; man -w stint; pkg-config --modversion stint
        module unload stint
        echo "${{STINT_ROOT-unset}} $PATH" """,
        environment(PATH="/usr/bin:/bin"),
    )
    assert shown.splitlines() == [
        str(prefix),
        f"{prefix}/share/man/man1/stint.1",
        stint("--version").stdout.split()[1],
        "unset /usr/bin:/bin",
    ]


@pytest.mark.parametrize("system", MODULE_SYSTEMS)
def test_the_modulefile_loads_the_sites_modules_first(system):
    Path("site/stint").mkdir(parents=True)
    Path("site/mpi").mkdir()
    Path("site/mpi/5.0").write_text("#%Module\nsetenv SITE_MPI yes\n")
    kind, name = ("lua", "1.lua") if system == "lmod" else ("tcl", "1")
    template = ROOT / f"modules/stint.{kind}.in"
    Path("fill.cmake").write_text(f"configure_file({template} site/stint/{name} @ONLY)")
    shell("cmake -Dmodule_loads=mpi/5.0 -P fill.cmake")
    assert shell(f"{loading(system, Path('site').absolute())}; echo $SITE_MPI") == "yes\n"


def test_no_installed_file_names_the_checkout_or_the_first_prefix(prefix):
    for path in filter(Path.is_file, prefix.rglob("*")):
        held = path.read_bytes()
        if held.startswith(b"\x7fELF"):  # a compiler may name its sources
            held = shell(f"readelf -d ./{path.name}", cwd=path.parent).encode()
        for folder in (ROOT, BUILD, prefix.parent):
            assert os.fsencode(f"{folder}/") not in held, path


def test_the_tarball_runs_the_main_job(packages, cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("untarred")
    shell(f"tar -xf {packages}/stint-*.tar.gz --strip-components=1 -C {folder}")
    assert_main_job_runs(cluster, f"PATH={folder}/bin:$PATH", folder / "bin/stint")


def test_the_deb_names_its_dependencies_and_runs_the_main_job(packages, cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    shell(f"dpkg-deb --extract {packages}/stint_*.deb {folder}")
    depends = shell(f"dpkg-deb --field {packages}/stint_*.deb Depends")

    for package in ("openmpi-bin", "libopenmpi", "libdnnl", "libgomp", "libc6", "libhdf5"):
        assert package in depends
    assert "-dev" not in depends
    assert (folder / "usr/share/bash-completion/completions/stint").is_file()
    assert_main_job_runs(cluster, f"PATH={folder}/usr/bin:$PATH", folder / "usr/bin/stint")


def test_an_ordinary_user_trains_on_two_ranks(prefix):
    become = "setpriv --reuid=65534 --regid=65534 --clear-groups" if os.getuid() == 0 else ""

    # Nobody else may enter pytest's folders.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        os.chmod(home, 0o777)
        os.chdir(home)
        shutil.copy(prefix / "bin/stint", ".")
        write_main_data()
        shell(
            f"""chmod -R a+rX .
            {become} ./stint init .
            {become} ./stint train jobs/configs/fashion.yaml train.steps=4 --ranks 2""",
            environment(HOME=home, TMPDIR=home, PATH="/usr/bin:/bin"),
        )
        assert Path("runs/fashion/last.h5").stat().st_uid != 0
        assert status_of("runs/fashion")["state"] == "finished"


def test_the_man_page_has_every_command_and_key(prefix):
    page = shell(
        f"man --warnings -l {shlex.quote(str(prefix))}/share/man/man1/stint.1 2>warnings",
        environment(MANWIDTH=200, LC_ALL="C.UTF-8"),
    )
    page = " ".join(page.split())

    assert Path("warnings").read_text() == ""
    for name in re.findall(r"^  (\w+) ", stint("help").stdout, re.M):
        assert " ".join(stint("help", name).stdout.split()[1:]) in page
    for row in stint("help", "config").stdout.replace("`", "").splitlines()[2:]:
        key, values, _, meaning = row[2:-2].split(" | ", 3)
        assert f"{key} ({values}" in page and " ".join(meaning.split()) in page


def test_the_shared_libraries_are_the_documented_ones():
    manual = (ROOT / "docs/installing.md").read_text()
    rows = re.findall(r"^\| (`lib.*?) \| (always|on demand)", manual, re.M)

    def listed(when):
        return {n for names, w in rows if w == when for n in re.findall(r"`(lib[^.`]+)", names)}

    assert needed_libraries(STINT) == listed("always")
    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("*.[ch]"))
    assert set(re.findall(r'"(lib[\w-]+)\.so\.', sources)) == listed("on demand")
