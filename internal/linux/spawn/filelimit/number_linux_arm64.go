package filelimit

const sysPrlimit = 261
