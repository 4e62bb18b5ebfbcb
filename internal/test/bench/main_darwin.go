package main

import "log"

func main() { log.Fatal("the benchmark runs on Linux") }
