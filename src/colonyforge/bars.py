"""tqdm, for one process. Import it late: it is slow to load."""

import threading

from tqdm import tqdm


class Bar(tqdm):  # type: ignore[type-arg]
    pass


# tqdm's own lock is a named semaphore, which starts a second process just to clean it up.
Bar.set_lock(threading.RLock())
