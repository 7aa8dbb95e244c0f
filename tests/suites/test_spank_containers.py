"""Container jobs under the Slurm plugin: real Apptainer and Charliecloud, and a stand-in for Pyxis."""

import re
import shutil
import subprocess

import pytest
from support.paths import compile_program, need, tool
from support.plugin import IN_ORDER, MPIRUN, REVERSED, TWO_TASKS, UNBOUND, batch, configure, lines, plugin, start

# Any preload would show here, whether or not the image can load it.
SHOW = "/bin/sh -c 'echo ${OMPI_COMM_WORLD_LOCAL_RANK-$SLURM_LOCALID}:$CUDA_VISIBLE_DEVICES$LD_PRELOAD'"


@pytest.fixture(scope="module")
def cluster():
    yield from start(cgroups=False)


@pytest.fixture(scope="module")
def image(cluster):
    """A shell and its libraries."""
    root = cluster.head.directory / "image"
    for directory in ("proc", "dev", "sys", "run/node", "etc", "tmp", "var/tmp", "home", "root", "mnt"):
        (root / directory).mkdir(parents=True)
    for file in ("etc/passwd", "etc/group", "etc/hosts", "etc/resolv.conf"):
        (root / file).touch()
    for file in ("/bin/sh", *re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/sh"], text=True))):
        (root / file[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, root / file[1:])
    return root


@pytest.fixture(params=["apptainer", "charliecloud"])
def engine(request, image):
    if request.param == "charliecloud":
        return f"{need('ch-run')} --no-passwd {image} --"
    return f"{tool('apptainer/bin/apptainer')} --silent exec --userns --contain --pwd / {image}"


def quiet_lines(result):
    assert result.stderr == ""
    return lines(result)


def test_engine_that_slurm_starts(cluster, engine):
    configure(cluster, "on map=block")
    assert quiet_lines(cluster.run(f"srun {TWO_TASKS} --gpushim=off {engine} {SHOW}")) == UNBOUND
    assert quiet_lines(cluster.run(f"srun {TWO_TASKS} {engine} {SHOW}")) == IN_ORDER
    assert quiet_lines(cluster.run(f"srun {TWO_TASKS} --gpushim=map=1,0 {engine} {SHOW}")) == REVERSED
    assert quiet_lines(cluster.run(f"srun -w n1 -n1 --gres=gpu:2 {engine} {SHOW}")) == ["0:0,1"]


def test_engine_that_a_script_starts(cluster, engine):
    configure(cluster, "on map=block")
    (cluster.head.directory / "task.sh").write_text(f"{engine} {SHOW}; true")
    assert quiet_lines(cluster.run(f"srun {TWO_TASKS} sh task.sh")) == IN_ORDER
    assert quiet_lines(batch(cluster, TWO_TASKS, f"{engine} {SHOW}")) == ["0:0,1"]
    assert quiet_lines(batch(cluster, TWO_TASKS, f"{MPIRUN} -np 2 {engine} {SHOW}")) == IN_ORDER


def test_engine_is_left_alone_until_somebody_asks(cluster, engine):
    configure(cluster, "on")
    (cluster.head.directory / "task.sh").write_text(f"{engine} {SHOW}; true")
    for task in (f"{engine} {SHOW}", "sh task.sh"):
        assert quiet_lines(cluster.run(f"srun {TWO_TASKS} {task}")) == UNBOUND
        assert quiet_lines(cluster.run(f"srun {TWO_TASKS} --gpushim {task}")) == IN_ORDER


def test_engine_keeps_the_users_own_preload(cluster, engine):
    configure(cluster, "on map=block")
    (cluster.head.directory / "task.sh").write_text(f"{engine} /bin/sh -c 'echo $LD_PRELOAD'")
    assert quiet_lines(cluster.run("LD_PRELOAD=libc.so.6 srun -w n1 sh task.sh")) == ["libc.so.6"]


@pytest.fixture(params=["gpushim first", "pyxis first"])
def pyxis(request, cluster, image):
    stand_in = compile_program("gcc", "pyxis_stand_in.c", cluster.head.directory / "pyxis.so", "-shared", "-fPIC")
    stack = [f"required {plugin()} on unranked=keep\n", f"required {stand_in}\n"]
    cluster.plugstack.write_text("".join(stack if request.param == "gpushim first" else reversed(stack)))
    # The cluster's task prolog is not in the image.
    return f"env -u SLURM_TASK_PROLOG srun {TWO_TASKS} --container-image={image}"


def test_pyxis(cluster, pyxis):
    assert quiet_lines(cluster.run(f"{pyxis} --gpushim=off {SHOW}")) == UNBOUND
    assert quiet_lines(cluster.run(f"{pyxis} {SHOW}")) == IN_ORDER
    assert quiet_lines(cluster.run(f"{pyxis} --gpushim=map=1,0 {SHOW}")) == REVERSED
    assert quiet_lines(batch(cluster, TWO_TASKS, f"{pyxis} {SHOW}")) == IN_ORDER
    assert "libgpushim" in cluster.run("srun -w n1 printenv LD_PRELOAD").stdout


def test_pyxis_task_follows_the_hosts_file(cluster, pyxis):
    layer = "cp -rL /etc/hosts /etc/nsswitch.conf /etc/passwd $0/upper; echo map = 1,0 >$0/upper/gpushim.conf"
    mount = "mount -t overlay none -o lowerdir=/etc,upperdir=$0/upper,workdir=$0/work /etc"
    cluster.run(f"/run/on n1 sh -ec 'mkdir $0/upper $0/work; {layer}; {mount}' $(mktemp -dp /run)", check=True)
    try:
        assert quiet_lines(cluster.run(f"{pyxis} {SHOW}")) == REVERSED
    finally:
        cluster.run("/run/on n1 umount -l /etc", check=True)
