"""cmake --install, the Debian package, the RPM, and pip from a git URL."""

import re
import subprocess

import pytest
from support.installed import (
    assert_main_job_runs,
    assert_python_modules_work,
    assert_readmes_jobs_run_on_real_driver,
    outside_checkout,
    pip_install,
)
from support.paths import PROGRAMS, PYTHON, SOURCE, build, need, need_root, tool


@pytest.fixture
def prefix(node):
    subprocess.run(["cmake", "--install", build.root, "--prefix", node.directory / "first"], check=True)
    return (node.directory / "first").rename(node.directory / "moved")


def test_installed_tree(node, prefix):
    assert_main_job_runs(node, prefix)
    assert_python_modules_work(node, PYTHON, {"PYTHONPATH": prefix / "lib/python3/dist-packages"})
    assert "[libgpushim.so.0]" in subprocess.check_output(["readelf", "-d", prefix / "lib/libgpushim.so"], text=True)
    for command in ("gpu_lock", "gpu_lock.py"):
        assert "Board 3: free" in node.run(prefix / "bin" / command, env={"PATH": "/usr/bin"}).stdout


def test_pkg_config_and_cmake_package(node, prefix):
    source = PROGRAMS / "api_client.c"
    (node.directory / "CMakeLists.txt").write_text(f"""
cmake_minimum_required(VERSION 3.20)
project(user C)
find_package(gpushim 0.1 REQUIRED)
add_executable(by_cmake {source})
target_link_libraries(by_cmake gpushim::gpushim)
""")
    env = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig", "CMAKE_PREFIX_PATH": prefix, "LD_LIBRARY_PATH": prefix / "lib"}
    script = f"cc {source} $(pkg-config --cflags --libs gpushim) -o by_pkg && cmake . && make && ./by_pkg && ./by_cmake"
    result = node.run("sh", "-c", script, env={**env, "LOCAL_RANK": 1})
    assert result.stdout.count(f"visible=1 first={node.uuids[1]}") == 2, result.stderr


@pytest.mark.parametrize("system", ["Lmod", "Environment Modules"])
def test_modulefile_puts_the_bare_name_on_the_loaders_path(node, prefix, system):
    job = "gpushim simulate -- env LD_PRELOAD=libgpushim.so mpirun.openmpi --oversubscribe -np 4 gpushim probe --json"
    (tcl,) = {path.resolve() for path in tool("environment-modules/usr/lib").rglob("modulecmd.tcl")}
    start = (
        ". /usr/share/lmod/lmod/init/bash" if system == "Lmod" else f'module() {{ eval "$(tclsh {tcl} bash "$@")"; }}'
    )
    script = f"{start}; module use {prefix}/share/modulefiles; module load gpushim; {job}"
    result = node.run("bash", "-c", script, env=outside_checkout("/nowhere"))
    assert sorted(node.seen(result)) == [[0], [1], [2], [3]], result.stderr


def test_man_page(node, prefix):
    result = node.run(need("man"), "--warnings", "-l", prefix / "share/man/man1/gpushim.1")
    assert "GPUSHIM_RANK_VAR, --rank-var" in result.stdout and result.stderr == ""


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("gpushim ex", "explain"), ("gpushim exec --ra", "--rank-var"), ("gpushim exec --map c", "closest")],
)
def test_completions(node, prefix, typed, offered):
    last = len(typed.split()) - 1
    bash = f". {prefix}/share/bash-completion/completions/gpushim; "
    bash += f'COMP_WORDS=({typed}); COMP_CWORD={last}; _gpushim; echo "${{COMPREPLY[@]}}"'
    assert offered in node.run("bash", "-c", bash).stdout.split()
    zsh = f"fpath=({prefix}/share/zsh/site-functions); autoload _gpushim; compadd() {{ echo $@ }}; "
    zsh += f"words=({typed}); CURRENT={last + 1}; PREFIX=$words[-1]; _gpushim"
    assert offered in node.run(need("zsh"), "-fc", zsh).stdout.split()


def with_own_system(node, script):
    """Runs it with throw-away layers over the system's own directories."""
    need_root()
    layers = """
mkdir layers; mount -t tmpfs none layers
for part in usr etc var/lib/dpkg var/log var/cache; do
  mkdir -p layers/$part/upper layers/$part/work
  mount -t overlay none -o lowerdir=/$part,upperdir=layers/$part/upper,workdir=layers/$part/work /$part
done
"""
    result = node.run("unshare", "-m", "sh", "-ec", layers + script, env=outside_checkout("/nowhere"))
    assert result.returncode == 0, result.stderr
    return result


def check_life_of_package(node, install, remove):
    """An upgrade keeps the line in /etc/ld.so.preload, and a removal takes only that."""
    script = rf"""
{install} >&2
/usr/bin/python3 -c 'import gpu_lock, gpushim; assert gpushim.library_path().exists()'
printf '# libgpushim.so\nlibm.so.6 /usr/lib/libgpushim.so.0\n' >/etc/ld.so.preload.new
gpushim library >>/etc/ld.so.preload.new
mv /etc/ld.so.preload.new /etc/ld.so.preload
{install} >&2
GPUSHIM_UNRANKED=lease gpushim simulate -- mpirun.openmpi --oversubscribe -np 4 gpushim probe --json
{remove} >&2
cat /etc/ld.so.preload >left 2>noise
"""
    result = with_own_system(node, script)
    assert sorted(node.seen(result)) == [[0], [1], [2], [3]], result.stderr
    assert [(node.directory / file).read_text() for file in ("left", "noise")] == ["# libgpushim.so\nlibm.so.6\n", ""]


def pack(node, kind):
    cpack = ["cpack", "-G", kind, "--config", build.root / "CPackConfig.cmake", "-B", node.directory]
    subprocess.run(cpack, check=True, env=node.environment({"LD_LIBRARY_PATH": None}))
    (package,) = node.directory.glob(f"gpushim*.{kind.lower()}")
    return package


def test_debian_package(node):
    package = pack(node, "DEB")
    lintian = node.run(need("lintian"), "--allow-root", "--fail-on", "error", package)
    assert lintian.returncode == 0, lintian.stdout + lintian.stderr
    job = "gpushim simulate -- env LD_PRELOAD=libgpushim.so mpirun.openmpi --oversubscribe -np 4 gpushim probe --json"
    zsh = "zsh -fc 'autoload compinit; compinit -uD; [[ $_comps[gpushim] == _gpushim ]]'"
    result = with_own_system(node, f"dpkg -i {package} >&2\n{zsh}\n{job}")
    assert sorted(node.seen(result)) == [[0], [1], [2], [3]], result.stderr
    (node.directory / "layers").rmdir()
    check_life_of_package(node, f"dpkg -i {package}", "dpkg -r gpushim")


def test_rpm(node):
    need("rpmbuild")
    package = pack(node, "RPM")
    rpm = f"rpm --dbpath {node.directory}/database"

    def query(flag):
        return node.run("sh", "-c", f"{rpm} -qp {flag} {package}").stdout

    assert "libgpushim.so.0" in query("--provides") and "libc.so.6" in query("--requires")
    assert not re.search("libcuda|libnvidia|python|slurm", query("--provides") + query("--requires"))
    files = query("--list").split()
    assert [file for file in files if not re.search("gpushim|gpu_lock", file)] == []
    assert {"/usr/lib64/libgpushim.so.0", "/usr/lib64/gpushim/spank_gpushim.so"} <= set(files)
    # Debian's own files are in no RPM database.
    check_life_of_package(
        node, f"{rpm} -U --force --force-debian --nodeps {package}", f"{rpm} -e --force-debian gpushim"
    )


def test_pip_from_a_git_url(node, make_double):
    prefix = pip_install(node, f"git+{SOURCE.as_uri()}")
    assert_readmes_jobs_run_on_real_driver(make_double, prefix)
    assert_main_job_runs(node, prefix)
    assert_python_modules_work(node, prefix / "bin/python")
