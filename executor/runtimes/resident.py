# A Python that stays in a box and forks for each job. It imports the modules in its arguments and never
# sees a job: a fork reads the request, confines itself, and only then touches anything of the job's.
import sys

del sys.path[0]
import _socket, atexit, builtins, ctypes, gc, importlib, io, mmap, os, resource
from importlib.machinery import SourceFileLoader

# Left to itself, OpenSSL frees all of its tables at exit, which is a quarter of the cost of a short job.
OPENSSL_INIT_NO_ATEXIT = ctypes.c_uint64(0x80000)
if "hashlib" in sys.argv:
    try:
        ctypes.CDLL("libcrypto.so.3").OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, None)
    except OSError:
        pass

variables = dict(os.environ)
for name in sys.argv[1:]:
    importlib.import_module(name)
os.environ.clear()
os.environ.update(variables)

PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER, WALL, STOPPED = 4, 36, 0x40000000, 0x7F
libc = ctypes.CDLL(None, use_errno=True)
prctl, wait4, waitid, c_exit = libc.prctl, libc.wait4, libc.waitid, libc.exit
control = _socket.socket(fileno=3)
loaded = set(sys.modules)
# A new interpreter would take a file of one of these names beside the program for the module itself.
shadowing = {name.partition(".")[0] for name in loaded} - {"__main__"}

# The report on a process that has ended, as the guest's residentReport has it. The kernel writes the status and the
# usage straight into this page, which forks do not get, so no job finds those of an earlier one.
report = mmap.mmap(-1, 8 + 18 * 8)
report.madvise(mmap.MADV_DONTFORK)
report[0] = ord("=")
status_field, usage_field = (ctypes.byref(ctypes.c_char.from_buffer(report, offset)) for offset in (4, 8))


def enable(option):
    if prctl(option, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "prctl")


def read_request(fd):
    """Returns the lists of the guest's forkRequest."""
    words, lists, at = os.fsdecode(os.read(fd, 1 << 16)).split("\0"), [], 0
    os.close(fd)
    while at < len(words):
        start, at = at + 1, at + 1 + int(words[at])
        lists.append(words[start:at])
    return lists


def confine(fds, user, folder, cores, limits):
    os.setpgid(0, 0)
    adjust = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
    os.write(adjust, b"1000")
    os.close(adjust)
    for target, fd in enumerate(fds):
        os.dup2(fd, target)
        os.close(fd)
    while limits:
        value, which = int(limits.pop()), int(limits.pop())
        resource.setrlimit(which, (value, value))
    if cores:
        os.sched_setaffinity(0, map(int, cores))
    os.setgroups([])
    os.setresgid(user, user, user)
    os.setresuid(user, user, user)
    enable(PR_SET_DUMPABLE)  # As exec would have. Without it /dev/stdout cannot be opened.
    os.chdir(folder)


def become(argv, changed_variables):
    """Returns the program's module, with the process as a new interpreter would have it."""
    for entry in changed_variables:
        name, _, value = entry.partition("=")
        os.environ[name] = value
    folder = os.path.dirname(argv[1])
    for name in os.listdir(folder):
        if name == ".local" or name.partition(".")[0] in shadowing:
            os.execv(sys.executable, argv)
    sys.orig_argv, sys.argv = argv, argv[1:]
    sys.path.insert(0, folder)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    sys.setrecursionlimit(sys.getrecursionlimit() + 1)  # For the frame beneath the program.
    main = sys.modules["__main__"] = type(sys)("__main__")
    vars(main).update(__file__=argv[1], __cached__=None, __builtins__=builtins, __annotations__={},
                      __loader__=SourceFileLoader("__main__", argv[1]))
    return main


def reap(main):
    """Reports each process of a job as it ends, until none is left. Orphans become this process's children."""
    left = True
    while left:
        pid = wait4(-1, status_field, WALL, usage_field)
        if pid < 0:
            os._exit(1)
        if report[4] == STOPPED:  # It asked to be traced by its parent.
            continue
        left = waitid(os.P_ALL, 0, None, os.WEXITED | os.WNOHANG | os.WNOWAIT | WALL) == 0
        report[1], report[2] = pid == main, left
        control.send(report)


def serve():
    """Returns only in a fork that is to run a job."""
    enable(PR_SET_CHILD_SUBREAPER)
    room = _socket.CMSG_LEN(4 * 4)
    gc.collect()
    gc.freeze()
    control.send(b"ready")
    while True:
        rights = control.recvmsg(1, room)[1]
        if not rights:
            os._exit(0)
        fds = memoryview(rights[0][2]).cast("i").tolist()
        main = os.fork()
        if main == 0:
            break
        for fd in fds:
            os.close(fd)
        reap(main)
    try:
        (user, folder), cores, limits, argv, changed_variables = read_request(fds.pop())
        confine(fds, int(user), folder, cores, limits)
        control.close()
    except BaseException as error:
        control.send(repr(error).encode())
        os._exit(127)
    return become(argv, changed_variables)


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
