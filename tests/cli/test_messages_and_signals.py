"""How a script ends when its job is refused, or when a signal goes astray."""


def test_a_refused_start_is_a_short_message_under_plain_python(shell, script):
    job = shell.python(script("env.read_text_file('missing').print()\nenv.execute()")).ends(1)
    message, place = job.err.splitlines()
    assert message.startswith("headrace: the input ") and "does not exist" in message
    assert place.endswith("job.py, line 6)")


def test_another_error_after_a_refusal_keeps_its_traceback(shell, script):
    text = "try:\n    env.execute()\nexcept ValueError:\n    pass\n1 / 0"
    assert "Traceback" in shell.python(script(text)).ends(1).err


def test_the_command_does_not_say_its_name_twice(shell, script):
    name = script("from headrace.datastream.connectors import RMQSink\nRMQSink()")
    assert shell.headrace("run", name).ends(1).err.startswith("headrace does not support RMQSink")


def test_a_signal_that_a_functions_thread_takes_stops_the_job(shell, script):
    name = script("""
        import signal, subprocess, threading, time
        from headrace.datastream import SourceFunction

        asleep = "sleep", "600"

        class Astray(SourceFunction):
            def run(self, ctx):
                with subprocess.Popen(asleep) as child:
                    child.terminate()  # it must not have been born deaf
                ctx.collect(600)
                time.sleep(0.1)
                signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

        env.add_source(Astray()).map(time.sleep)
        env.execute()
    """)
    (shell.folder / "config.yaml").write_text("execution.stop.timeout: 200 ms")
    job = shell.python(name, HEADRACE_CONF="config.yaml").ends(143, seconds=30)
    assert "left without waiting for a last checkpoint" in job.err
