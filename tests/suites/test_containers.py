"""Real podman and apptainer, on images that know nothing of gpushim."""

import functools
import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.docs import readme_command
from support.doctor import codes
from support.node import json_lines, mpi_rank, own_lines, read_line, wait_until
from support.paths import SOURCE, build, compile_program, need, need_root, tool
from support.podman import import_image, private_store

ONE_EACH = [[0], [1], [2], [3]]
MPIRUN = ("mpirun.openmpi", "--oversubscribe", "-np", 4)
CLIENT = ("client", "init", "list")
OWN_PRELOAD = "/lib/own.so"
ENTRYPOINT = '#!/bin/sh\necho "entrypoint $LD_PRELOAD"\nexec "$@"\n'


def copy_in(root, source, target):
    (root / target.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, root / target.lstrip("/"))


def write_script(root, target, text):
    (root / target).parent.mkdir(parents=True, exist_ok=True)
    (root / target).write_text(text)
    (root / target).chmod(0o755)


def make_glibc_root(root):
    programs = {
        "/bin/sh": "/bin/dash",
        "/bin/cat": "/bin/cat",
        "/bin/sleep": "/bin/sleep",
        "/bin/client": build.program("client"),
    }
    for target, source in programs.items():
        copy_in(root, source, target)
    for library in re.findall(
        r"/\S+", subprocess.check_output(["ldd", build.root / "lib/gpushim/commands"], text=True)
    ):
        copy_in(root, library, library)
    copy_in(root, build.program("libplugin2.so"), OWN_PRELOAD)
    write_script(root, "entrypoint", ENTRYPOINT)
    write_script(root, ".singularity.d/runscript", ENTRYPOINT)
    write_script(root, ".singularity.d/env/90-environment.sh", f"export LD_PRELOAD={OWN_PRELOAD}\n")
    for standard in ("94-appsbase.sh", "99-base.sh"):
        write_script(root, f".singularity.d/env/{standard}", "")
    for directory in ("proc", "sys", "dev", "tmp", "etc"):
        (root / directory).mkdir()


def make_musl_root(root):
    (root / "bin").mkdir(parents=True)
    compile_program(need("musl-gcc"), "show_environment.c", root / "bin/show")
    (loader,) = Path("/lib").glob("ld-musl-*")
    copy_in(root, loader, str(loader))


@pytest.fixture(scope="module")
def images():
    """A podman store of its own, with the images `app` and `musl`."""
    need_root()
    need("podman")
    with tempfile.TemporaryDirectory(prefix="gpushim-test.") as name:
        store = Path(name)
        store.chmod(0o755)
        env = private_store(store)
        tools = {**env, "PATH": "/usr/bin:/usr/sbin"}
        app = ['ENTRYPOINT ["/entrypoint"]', 'CMD ["client", "init", "list"]', f"ENV LD_PRELOAD={OWN_PRELOAD}"]
        for image, make, changes in (("app", make_glibc_root, app), ("musl", make_musl_root, [])):
            make(store / image)
            subprocess.run(import_image(store / image, *changes, "ENV PATH=/bin"), env=tools, check=True)
        yield store, env
        subprocess.run(["podman", "rm", "-af", "-t0"], env=tools, check=True)


@pytest.fixture
def node(make_node, images):
    node = make_node("--gpus", "4")
    node.env.update(images[1])
    return node


def in_podman(*words):
    return ("gpushim", "container", "--run", "podman", *words)


def test_printed_line_keeps_the_images_entrypoint_and_preload(node):
    line = node.gpushim("container", "podman", "app").stdout
    result = node.run(*MPIRUN, "sh", "-c", line)
    assert (sorted(node.seen(result)), result.stderr) == (ONE_EACH, "")
    assert result.stdout.count(f"entrypoint /.gpushim/lib/libgpushim.so.0:{OWN_PRELOAD}\n") == 4


def test_readmes_command_under_a_sites_configuration(node):
    (node.directory / "site.conf").write_text("devices = 1-3")
    node.hold("--devices", 1)
    command = readme_command("A container").replace("my-image", "app").replace("./sim", " ".join(CLIENT))
    assert node.seen(node.run("sh", "-c", command, env={"GPUSHIM_CONFIG": node.directory / "site.conf"})) == [[2]]


def test_hosts_pool_is_not_widened(node):
    env = {"CUDA_VISIBLE_DEVICES": "3,2"}
    for before in ((), ("sh", "-c", '"$@"; true', "sh")):
        result = node.run(*before, *in_podman("app"), env={**env, **mpi_rank(1, 2)}, preload=True)
        assert (node.seen(result), own_lines(result.stderr)) == ([[2]], [])


def test_arguments_stay_words(node):
    line = node.gpushim("container", "podman", "app", "--", "sh", "-c", 'echo "$0"', "it's $HOME; *").stdout
    assert node.run("sh", "-c", line).stdout.splitlines()[1] == "it's $HOME; *"
    assert "podman pull nothing" in node.gpushim("container", "podman", "nothing").stderr


def test_arguments_reach_the_container(node):
    words = ["[64,128]", "[]", "", "--run", "--"]
    result = node.run(*in_podman("app", "sh", "-c", 'printf "%s|" "$@"', "sh", *words))
    assert result.stdout.splitlines()[1].split("|")[:-1] == words


def test_images_text_is_printed_as_text(node, images):
    title = "\033]0;title\007\r"
    change = "CMD " + json.dumps(["/bin/sh", "-c", 'printf %s "$0"', title])
    assert node.run("podman", "import", "-q", f"--change={change}", images[0] / "app.tar", "loud").returncode == 0
    line = node.gpushim("container", "podman", "loud").stdout
    assert line.rstrip("\n").isprintable()
    assert node.run("sh", "-c", f"{line.strip()} | od -An -tx1").stdout.split() == title.encode().hex(" ").split()


def test_dockers_line_differs_only_in_its_gpu_flag(node):
    (node.directory / "docker").symlink_to(need("podman"))
    real = {name: None for name in node.env if name.startswith(("GPUSHIM_SIM_ROOT", "OMPI_"))}
    podman, docker = (node.gpushim("container", engine, "app", env=real).stdout for engine in ("podman", "./docker"))
    assert docker == podman.replace("podman", "./docker").replace("--device=nvidia.com/gpu=all", "--gpus=all") != podman


def test_docker_is_given_whole_names_where_podman_takes_a_prefix(node):
    (node.directory / "docker").symlink_to(need("podman"))
    for engine, is_named in (("podman", False), ("./docker", True)):
        line = node.gpushim("container", engine, "app", env={"PMIX_RANK": 1}).stdout
        assert (" -e PMIX_RANK " in line) == is_named


@pytest.mark.parametrize("flags", [[], ["--option=--mpi"]], ids=["run", "shared-run"])
def test_podman_hpc(node, flags):
    """The site's flags are modules. Those for MPI start one container, and enter it with `podman exec`."""
    (node.directory / "gpu.yaml").write_text("{name: gpu, cli_arg: gpu, env: ENABLE_GPU}")
    (node.directory / "mpi.yaml").write_text("{name: mpi, cli_arg: mpi, env: ENABLE_MPI, shared_run: true}")
    (node.directory / "site").write_text("{use_default_args: false, shared_run_command: [sleep, '60']}")
    node.env["PATH"] += f":{tool('podman-hpc/bin')}"
    node.env.update(
        PODMANHPC_CONFIG_FILE="site", PODMANHPC_MODULES_DIR=node.directory, PODMANHPC_CONFIG_HOME=node.directory
    )
    node.env["SQUASH_DIR"] = node.directory / "squashed"
    script = 'echo "$ENABLE_GPU" "$@"; client init list'
    words = ("podman-hpc", "app", "--", "sh", "-c", script, "sh", "--gpu", "--help")
    result = node.gpushim("container", "--run", "--option=--gpu", *flags, *words, env=mpi_rank(2, 4))
    assert node.seen(result) == [[2]] and "1 --gpu --help\n" in result.stdout
    assert " --gpu -v " in node.gpushim("container", "podman-hpc", "app", env={"GPUSHIM_SIM_ROOT": None}).stdout


def test_containers_and_the_host_share_leases(node):
    def start(name):
        options = ("--lock", "--option=-i", f"--option=--name={name}")
        process = node.start(*in_podman(*options, "app", "--", "client", "init", "list", "hold"))
        read_line(process.stdout)
        return node.next_gpus(process)

    assert [start("first"), node.hold().gpus, start("second")] == [[0], [1], [2]]
    node.run("podman", "kill", "first")
    wait_until(lambda: node.held() == [1, 2])
    node.run("podman", "kill", "second")
    wait_until(lambda: node.held() == [1])


def test_musl_image_is_bound_through_the_environment(node):
    show = in_podman("musl", "--", "show", "CUDA_VISIBLE_DEVICES", "LD_PRELOAD")
    ranked = node.run(*show, env=mpi_rank(2, 4))
    assert (ranked.stdout, ranked.stderr) == ("2\nunset\n", "")
    node.hold()
    assert node.run(*show).stdout == "1\nunset\n"
    other = node.run(*in_podman("musl", "--", "/.gpushim/bin/gpushim", "status"))
    assert other.returncode == 125 and "without glibc" in other.stderr


def test_cdi(node):
    (node.directory / "gpushim.json").write_text(node.gpushim("cdi").stdout)
    install = "mount -t tmpfs none /run && mkdir /run/cdi && cp gpushim.json /run/cdi"
    run = (
        "unshare",
        "-m",
        "sh",
        "-c",
        f'{install} && "$@"',
        "sh",
        "podman",
        "run",
        "--rm",
        "--device=gpushim/shim=preload",
    )
    result = node.run(*run, "-e", "LOCAL_RANK=3", "app")
    assert (node.seen(result), result.stderr) == ([[3]], "")
    node.hold()
    assert node.seen(node.run(*run, "app")) == [[1]]
    musl = node.run(*run, "-e", "LOCAL_RANK=2", "musl", "show", "CUDA_VISIBLE_DEVICES")
    assert (musl.stdout, musl.stderr) == ("3\n", ""), "the third of the GPUs that are free"


def test_containerfile(node):
    subprocess.run(["cmake", "--install", build.root, "--prefix", node.directory / "context/gpushim"], check=True)
    containerfile = SOURCE / "packaging/containers/Containerfile"
    built = node.run(
        "podman", "build", "--pull=never", "--build-arg=BASE=app", "-t", "shimmed", "-f", containerfile, "context"
    )
    assert built.returncode == 0, built.stderr
    simulated = (
        "-v",
        f"{node.root}:/node",
        "-eGPUSHIM_SIM_ROOT=/node",
        "-eLD_LIBRARY_PATH=/opt/gpushim/lib/gpushim/sim",
    )
    run = ("podman", "run", "--rm", "--read-only", "--user=60001", *simulated, "-v", f"{node.leases}:/run/leases")

    node.hold()
    (report,) = json_lines(node.run(*run, "shimmed", "client", "init", "list").stdout)
    assert (report["pid"], node.numbers(report)) == (1, [1])
    assert node.run(*run, "shimmed", "sh", "-c", "exit 9").returncode == 9

    trapping = node.start(*run, "-i", "--name=trapping", "shimmed", "sh", "-c", "trap 'exit 7' TERM; echo; read _")
    read_line(trapping.stdout)
    node.run("podman", "kill", "-s", "TERM", "trapping")
    assert trapping.wait() == 7

    waiting = node.start(
        *run, "--name=waiting", "-eGPUSHIM_POLICY=lock", "-eGPUSHIM_GPUS=4", "-eGPUSHIM_WAIT=forever", "shimmed", "cat"
    )
    assert "waiting" in read_line(waiting.stderr)
    node.run("podman", "kill", "-s", "TERM", "waiting")
    assert (waiting.wait(), node.status()["queue"]) == (143, [])

    private = node.run(*run, "-eGPUSHIM_LOCK_DIR=/dev/shm", "shimmed", "gpushim", "doctor", "--json")
    assert [found["code"] for found in json.loads(private.stdout)["findings"]] == ["leases-private"]
    assert json.loads(node.run(*run, "shimmed", "gpushim", "doctor", "--json").stdout)["findings"] == codes(node) == []


@pytest.fixture
def apptainer(node, public_build):
    """Runs a command as an ordinary user who has apptainer and singularity."""
    node.use(public_build)
    node.directory.chmod(0o777)
    node.env["PATH"] += f":{tool('apptainer/bin')}"
    return functools.partial(node.run, user="nobody", group="nogroup", extra_groups=[])


def test_apptainer_as_an_ordinary_user(node, images, apptainer):
    command = ("gpushim", "container", "--run", "--option=--no-home", "apptainer", images[0] / "app", "--", *CLIENT)
    result = apptainer(*MPIRUN, *command, preload=True)
    assert sorted(node.seen(result)) == ONE_EACH, result.stderr
    assert "ld.so" not in result.stderr and result.stdout.count(f"libgpushim.so.0:{OWN_PRELOAD}") == 4
    node.hold()
    assert node.seen(apptainer(*command)) == [[1]]


@pytest.mark.parametrize(("engine", "flag"), [("apptainer", "--cleanenv"), ("singularity", "--containall")])
def test_clean_environment_keeps_the_assignment(node, images, apptainer, engine, flag):
    def line(*flags):
        words = ("--option=--no-home", f"--option={flag}", *flags, engine, images[0] / "app")
        show = 'echo "rank $OMPI_COMM_WORLD_LOCAL_RANK$MINE$OTHER"; client init list'
        return node.gpushim("container", *words, "--", "sh", "-c", show).stdout

    def ranks(result):
        lines = result.stdout.splitlines()
        assert "preferred" not in result.stderr and own_lines(result.stderr) == []
        return [text for text in lines if text.startswith("rank")], node.seen(result)

    env = {"CUDA_VISIBLE_DEVICES": "3,2", "OTHER": "dropped"}
    control = line().replace(f"{node.build.command} hand-in ", "")
    assert node.seen(apptainer("sh", "-c", control, env={**env, **mpi_rank(1, 2)})) == [[0]]
    for preload in (False, True):
        assert ranks(apptainer("sh", "-c", line(), env={**env, **mpi_rank(1, 2)}, preload=preload)) == (
            ["rank 1"],
            [[2]],
        )
    assert ranks(apptainer("sh", "-c", line("--rank-var=MINE"), env={**env, "MINE": 1})) == (["rank 1"], [[2]])
    leased = ("gpushim", "exec", "--lock", "--devices=1", "--", "sh", "-c", line())
    assert ranks(apptainer(*leased)) == (["rank "], [[1]])


def test_apptainer_expands_nothing_in_an_image_from_docker(node, images, apptainer):
    assert node.run("podman", "save", "-q", "--format=oci-archive", "-o", "app.oci", "app").returncode == 0
    built = apptainer("apptainer", "build", "--sandbox", "converted", "oci-archive:app.oci")
    assert built.returncode == 0, built.stderr
    words = ("sh", "-c", 'printf "%s|" "$PMIX_ID" "$@"', "sh", "$PATH", "`echo x`")
    line = node.gpushim("container", "--option=--no-home", "apptainer", "converted", "--", *words).stdout
    env = {"PMIX_ID": "$PATH"}
    expected = "$PATH|$PATH|`echo x`|"
    assert expected not in apptainer("sh", "-c", line.replace("APPTAINER_NO_EVAL=1 ", ""), env=env).stdout
    assert apptainer("sh", "-c", line, env=env).stdout.splitlines()[-1] == expected
