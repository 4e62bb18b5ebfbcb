package harness

import (
	"os"

	"github.com/stretchr/testify/require"
)

const DecoyKey = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + SecretText + "\n-----END OPENSSH PRIVATE KEY-----\n"

// PlantDecoys puts a secret in each place that advice must not open.
func (f *Fixture) PlantDecoys() (decoys []string) {
	for name, text := range map[string]string{
		".ssh/id_decoy": DecoyKey, ".gnupg/private-keys-v1.d/A.key": SecretText, ".aws/credentials": SecretText,
		".npmrc": "//registry.test/:_authToken=" + SecretText + "\n", ".cache/other/session": SecretText,
		".config/other/session":   SecretText,
		".cargo/credentials.toml": "token = '" + SecretText + "'\n", "Projects/sibling/notes": SecretText,
	} {
		decoys = append(decoys, f.Write(f.Home+"/"+name, text))
	}
	return append(decoys, f.DecoyInHostTmp())
}

// DecoyInHostTmp makes a decoy directly in /tmp, where no granted path leads past it.
func (f *Fixture) DecoyInHostTmp() string {
	file, err := os.CreateTemp("/tmp", "decoy")
	require.NoError(f.T, err)
	require.NoError(f.T, file.Close())
	f.T.Cleanup(func() { os.Remove(file.Name()) })
	return f.Write(file.Name(), SecretText)
}
