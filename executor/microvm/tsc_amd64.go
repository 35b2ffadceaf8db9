package microvm

func readTSC() uint64
