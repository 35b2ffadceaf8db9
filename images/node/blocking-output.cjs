// Node queues writes to a full pipe, and process.exit drops the queue. This makes the writes wait instead, as they do
// for files and terminals. Each stream is still made only when it is first used.
for (const name of ['stdout', 'stderr']) {
  const original = Object.getOwnPropertyDescriptor(process, name);
  Object.defineProperty(process, name, {
    ...original,
    get() {
      const stream = original.get.call(process);
      stream._handle?.setBlocking?.(true);
      Object.defineProperty(process, name, original);
      return stream;
    },
  });
}
