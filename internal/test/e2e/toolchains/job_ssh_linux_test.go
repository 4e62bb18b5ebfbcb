package toolchains

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"io"
	"net"
	"os/exec"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// serveGitOverSSH accepts pushes to remotes/app.git from one client key, and returns the server's host key.
func serveGitOverSSH(f *Fixture, listener net.Listener, authorized string) (hostKey string) {
	wanted, _, _, _, err := ssh.ParseAuthorizedKey([]byte(authorized))
	require.NoError(f.T, err)
	_, private, err := ed25519.GenerateKey(nil)
	require.NoError(f.T, err)
	signer, err := ssh.NewSignerFromKey(private)
	require.NoError(f.T, err)
	config := &ssh.ServerConfig{
		PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if !bytes.Equal(key.Marshal(), wanted.Marshal()) {
				return nil, errors.New("unknown key")
			}
			return new(ssh.Permissions), nil
		}}
	config.AddHostKey(signer)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if _, channels, requests, err := ssh.NewServerConn(conn, config); err == nil {
				go ssh.DiscardRequests(requests)
				for offer := range channels {
					receivePack(offer, f.Root+"/remotes/app.git")
				}
			}
		}
	}()
	return string(ssh.MarshalAuthorizedKey(signer.PublicKey()))
}

// receivePack ignores errors, since the client's output tells of them.
func receivePack(offer ssh.NewChannel, repository string) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	for request := range requests {
		if _ = request.Reply(request.Type == "exec", nil); request.Type != "exec" {
			continue
		}
		git := exec.Command("git", "receive-pack", repository)
		git.Stdout = channel
		input, _ := git.StdinPipe()
		go func() {
			_, _ = io.Copy(input, channel)
			input.Close()
		}()
		_ = git.Run()
		_, _ = channel.SendRequest("exit-status", false,
			ssh.Marshal(struct{ Status uint32 }{uint32(git.ProcessState.ExitCode())}))
		return
	}
}
