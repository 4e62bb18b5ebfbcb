// Tries each operation for the audit log. Many calls are meant to be refused.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void run(char *const argv[]) {
	if (fork() == 0) {
		execvp(argv[0], argv);
		_exit(127);
	}
	wait(NULL);
}

int main(int argc, char **argv) {
	if (strcmp(argv[1], "peek") == 0) {
		open("keys/id_ed25519", O_RDONLY);
		open("source", O_WRONLY);
		return 0;
	}
	if (strcmp(argv[1], "spawn") == 0) {
		run((char *[]){"./operations", "peek", NULL});
		return 3;
	}
	struct stat st;
	open("source", O_RDONLY);
	open("source", O_PATH);
	open(".", O_RDONLY | O_DIRECTORY);
	open("../absent", O_RDONLY);
	stat("source", &st);
	creat("caf\xe9", 0644);
	chmod("caf\xe9", 0600);
	rename("caf\xe9", "cafe\xcc\x81");
	link("cafe\xcc\x81", "second");
	unlink("second");
	open("/dev/ptmx", O_RDWR);
	unshare(CLONE_NEWNS);
	kill(getppid(), 0);

	struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t size = sizeof own;
	int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (bind(server, (void *)&own, size) || listen(server, 1) || getsockname(server, (void *)&own, &size))
		return 1;
	connect(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), (void *)&own, size);

	run((char *[]){"contain", "--bare", "-g", "fs:ro:.", "--", "./operations", "peek", NULL});
	return 0;
}
