package harness

import (
	"os"

	"github.com/stretchr/testify/require"
)

const DecoyKey = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + SecretText + "\n-----END OPENSSH PRIVATE KEY-----\n"

// PlantDecoys puts a decoy secret in each place that the report must never suggest granting, and returns their paths.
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

// DecoyInHostTmp makes a decoy directly in the host's /tmp, so that the decoy shares no other ancestor directory with a
// granted path.
func (f *Fixture) DecoyInHostTmp() string {
	file, err := os.CreateTemp("/tmp", "decoy")
	require.NoError(f.T, err)
	require.NoError(f.T, file.Close())
	f.T.Cleanup(func() { os.Remove(file.Name()) })
	return f.Write(file.Name(), SecretText)
}
