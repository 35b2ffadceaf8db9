# A Python that stays in a box and forks for each job. It imports the modules in its arguments and never
# sees a job: a fork reads the request, confines itself, and only then touches anything of the job's.
import sys

del sys.path[0]
import atexit, builtins, ctypes, gc, importlib, io, os, resource, socket
from importlib.machinery import SourceFileLoader
from json import JSONDecoder

for name in sys.argv[1:]:
    importlib.import_module(name)

libc = ctypes.CDLL(None, use_errno=True)
prctl, c_exit = libc.prctl, libc.exit
control = socket.socket(fileno=3)
decode = JSONDecoder().decode
loaded = set(sys.modules)
# A new interpreter would take a file of one of these names beside the program for the module itself.
shadowing = {name.partition(".")[0] for name in loaded} - {"__main__"}


def confine(request, fds):
    os.setpgid(0, 0)
    adjust = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
    os.write(adjust, b"1000")
    os.close(adjust)
    for target, fd in enumerate(fds):
        os.dup2(fd, target)
        os.close(fd)
    for which, value in request["Limits"]:
        resource.setrlimit(which, (value, value))
    if request["Cores"]:
        os.sched_setaffinity(0, request["Cores"])
    user = request["User"]
    os.setgroups([])
    os.setresgid(user, user, user)
    os.setresuid(user, user, user)
    # PR_SET_DUMPABLE, which exec would have set. Without it /dev/stdout cannot be opened.
    if prctl(4, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "prctl")
    os.chdir(request["Dir"])


def become(request):
    """Returns the program's module, with the process as a new interpreter would have it."""
    env = dict(entry.split("=", 1) for entry in request["Env"])
    argv = request["Argv"]
    folder = os.path.dirname(argv[1])
    if any(name == ".local" or name.partition(".")[0] in shadowing for name in os.listdir(folder)):
        os.execve(sys.executable, argv, env)
    for name in os.environ.keys() - env.keys():
        del os.environ[name]
    for name, value in env.items() - os.environ.items():
        os.environ[name] = value
    sys.orig_argv, sys.argv = argv, argv[1:]
    sys.path.insert(0, folder)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    sys.setrecursionlimit(sys.getrecursionlimit() + 1)  # For the frame beneath the program.
    main = sys.modules["__main__"] = type(sys)("__main__")
    vars(main).update(__file__=argv[1], __cached__=None, __builtins__=builtins, __annotations__={},
                      __loader__=SourceFileLoader("__main__", argv[1]))
    return main


def serve():
    """Returns only in a fork that is to run a job. It forks twice, so that the job is the guest's own child."""
    gc.collect()
    gc.freeze()
    control.send(b"ready")
    while True:
        _, fds, _, _ = socket.recv_fds(control, 1, 4)
        if not fds:
            os._exit(0)
        middle = os.fork()
        if middle == 0:
            break
        for fd in fds:
            os.close(fd)
        os.waitpid(middle, 0)
    try:
        if os.fork():
            os._exit(0)
        request = decode(os.read(fds[3], 1 << 16).decode())
        os.close(fds[3])
        confine(request, fds[:3])
        control.send(b"%d" % os.getpid())
        control.close()
    except BaseException as error:
        control.send(repr(error).encode())
        os._exit(127)
    return become(request)


def status_of(error):
    if not isinstance(error, SystemExit):
        error.__traceback__ = error.__traceback__.tb_next
        sys.last_exc = error
        sys.excepthook(type(error), error, error.__traceback__)
        return -2 if isinstance(error, KeyboardInterrupt) else 1
    if error.code is None or isinstance(error.code, int):
        return (error.code or 0) & 0xFF
    print(error.code, file=sys.stderr)
    return 1


def flush(stream):
    try:
        if stream is not None and not stream.closed:
            stream.flush()
    except Exception:
        return False
    return True


def finish(status):
    """Ends as an interpreter does, but leaves alone all that was here before the job, which takes most of the time."""
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    if not flush(sys.stdout):
        status = 120
    # Objects go while the names that their __del__ may use are still there.
    modules = [sys.modules.pop(name) for name in [*(sys.modules.keys() - loaded), "__main__"] if name in sys.modules]
    for one in gc.get_objects():
        if issubclass(type(one), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
            flush(one)
    one = sys.last_exc = None
    del modules
    gc.collect()
    for stream in sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__:
        flush(stream)
    if status == -2:
        libc.signal(2, 0)
        os.kill(os.getpid(), 2)
    c_exit(status)


ours = sys.modules["__main__"]
program = vars(serve())
try:
    with open(program["__file__"], "rb", buffering=0) as source:
        text = source.read()
    exec(compile(text, program["__file__"], "exec"), program)
    status = 0
except BaseException as error:
    try:
        status = status_of(error)
    except BaseException:
        status = 1
del program
try:
    finish(status)
finally:
    os._exit(status & 0xFF)
