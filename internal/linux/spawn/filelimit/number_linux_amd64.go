package filelimit

const sysPrlimit = 302
