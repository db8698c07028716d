"""Standard output is the job's, diagnostics have their own handler, and logging is the script's."""

import shlex

import pytest

from support.processes import HEADRACE


@pytest.fixture(params=[1, 2])
def run(request, shell, script):
    return lambda text: shell.headrace(
        "run", f"-Dparallelism.default={request.param}", script(text)
    ).ends()


def test_a_functions_logging_follows_the_scripts_set_up(run):
    job = run("""
        logging.basicConfig(stream=sys.stdout, level="INFO", format="%(name)s %(message)s")
        logging.getLogger("chatty").setLevel("DEBUG")
        logging.getLogger("chatty").addFilter(lambda record: "secret" not in record.getMessage())
        audit = logging.getLogger("audit")
        audit.propagate = False
        audit.addHandler(logging.FileHandler("audit.log"))
        audit.handlers[0].setFormatter(logging.Formatter("%(user)s %(message)s"))

        class User:
            def __str__(self):
                return "ann"

        def noisy(number):
            logging.debug("hidden")
            logging.info("seen %d", number)
            logging.getLogger("chatty.part").debug("detail")
            logging.getLogger("chatty").info("secret")
            audit.info("came", extra={"user": User()})

        env.from_collection([1]).map(noisy)
        env.get_checkpoint_config().enable_unaligned_checkpoints()
        env.execute()
        print(open("audit.log").read(), end="")
    """)
    assert job.out == "root seen 1\nchatty.part detail\nann came\n"
    assert job.err == (
        "headrace: unaligned checkpoints are not needed here, so barriers are still aligned\n"
    )


def test_a_modules_own_handler_logs_once(run, script):
    module = """
        import logging
        log = logging.getLogger("library")
        log.addHandler(logging.StreamHandler())

        def warn(number):
            log.warning("careful")
    """
    script(module, "library.py", preamble="")
    job = run("import library\nenv.from_collection([1]).map(library.warn)\nenv.execute()")
    assert job.err == "careful\n"


def test_with_no_set_up_the_root_logger_is_left_to_the_function(run):
    job = run("""
        def set_up_and_log(number):
            logging.basicConfig(level="INFO", format="mine: %(message)s")
            logging.info("hello")

        env.from_collection([1]).map(set_up_and_log)
        env.execute()
    """)
    assert job.err == "mine: hello\n"


def test_lines_from_several_workers_stay_whole(shell, script):
    name = script("""
        def shout(number):
            print("said", str(number) * 5000, sep=" ", end="")
            print()
            return "é" + str(number) * 70000

        env.set_parallelism(3).from_collection([1, 2, 3] * 30).map(shout).print()
        env.execute()
    """)
    lines = shell.python(name, PYTHONUTF8="1").ends().out.splitlines()
    expected = [text for n in "123" for text in (f"said {n * 5000}", f"é{n * 70000}")] * 30
    assert sorted(line.rpartition("> ")[2] for line in lines) == sorted(expected)


@pytest.mark.parametrize("parallelism", [1, 2])
def test_a_job_piped_into_head_ends(shell, script, parallelism):
    name = script(f"""
        env.set_parallelism({parallelism}).enable_checkpointing(100)
        env.from_collection(range(10**5)).print()
        env.execute()
    """)
    job = shell.start("sh", "-c", f"{shlex.join(HEADRACE)} run {name} | head -1").ends()
    assert len(job.out.splitlines()) == 1
    assert "Broken pipe" in job.err
    assert "restarting" not in job.err
    assert "Traceback" not in job.err
