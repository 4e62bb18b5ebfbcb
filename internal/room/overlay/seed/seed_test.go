package seed

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/resolve"
)

const missing = "(missing)"

type caches struct {
	*testing.T
	dir, source string
	lists       bool
	only        Names
}

func newCaches(t *testing.T) *caches {
	base := resolve.Canonical(t.TempDir())
	return &caches{T: t, dir: base + "/project", source: base + "/user"}
}

func (c *caches) session() *Seed {
	return &Seed{Dir: c.dir, Source: c.source, Lists: c.lists, Only: c.only}
}

func nothingWithheld(string) bool { return false }

// write gives every file the same time, as an archive or a reproducible build does.
func (c *caches) write(name, text string) {
	require.NoError(c, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(c, os.WriteFile(name, []byte(text), 0o644))
	require.NoError(c, os.Chtimes(name, time.Time{}, time.Unix(1e9, 0)))
}

// replace puts a new file in the source, which differs from the old one however coarse the clock is.
func (c *caches) replace(name, text string) {
	c.write(c.source+"/new", text)
	require.NoError(c, os.MkdirAll(filepath.Dir(c.source+"/"+name), 0o755))
	require.NoError(c, os.Rename(c.source+"/new", c.source+"/"+name))
}

// read looks again only if Fetch says so, as the supervisor does.
func read(s *Seed, name string) string {
	text, err := os.ReadFile(s.Dir + "/" + name)
	if s.Fetch(s.Dir+"/"+name, nothingWithheld) {
		text, err = os.ReadFile(s.Dir + "/" + name)
	}
	if err != nil {
		return missing
	}
	return string(text)
}

func list(s *Seed, name string) []string {
	s.Fetch(s.Dir+"/"+name, nothingWithheld)
	s.Fill(s.Dir+"/"+name, nothingWithheld)
	return entriesOf(s.Dir + "/" + name)
}

func TestCopyFollowsItsSource(t *testing.T) {
	c := newCaches(t)
	running := c.session()
	for _, text := range []string{"one", "two", "six"} {
		c.replace("a/lib", text)
		assert.Equal(t, text, read(running, "a/lib"))
		assert.Equal(t, text, read(c.session(), "a/lib"))
		// A package manager links the copy into a project.
		require.NoError(t, os.Link(c.dir+"/a/lib", c.dir+"/"+text))
	}
	require.NoError(t, os.RemoveAll(c.source))
	assert.Equal(t, missing, read(running, "a/lib"))
	assert.Empty(t, entriesOf(c.dir+"/"+ReceiptsDir))
}

func TestSessionsOwnFileStays(t *testing.T) {
	for how, change := range map[string]func(c *caches, name string){
		"written": func(c *caches, name string) { require.NoError(c, os.WriteFile(name, []byte("mine"), 0o644)) },
		"renamed, with the copy's size and time": func(c *caches, name string) {
			c.write(name+".new", "mine")
			require.NoError(c, os.Rename(name+".new", name))
		},
		"opened before the source changes": func(c *caches, name string) {
			var file *os.File
			var err error
			c.session().Claim(name, func() bool {
				file, err = os.OpenFile(name, os.O_WRONLY, 0)
				return err == nil
			})
			require.NoError(c, err)
			defer file.Close()
			c.replace("a/lib", "next")
			read(c.session(), "a/lib")
			_, err = file.WriteString("mine")
			require.NoError(c, err)
		},
	} {
		t.Run(how, func(t *testing.T) {
			c := newCaches(t)
			c.replace("a/lib", "host")
			require.Equal(t, "host", read(c.session(), "a/lib"))
			change(c, c.dir+"/a/lib")
			c.replace("a/lib", "later")
			require.NoError(t, os.Chtimes(c.source+"/a/lib", time.Time{}, time.Now().Add(time.Hour)))
			assert.Equal(t, "mine", read(c.session(), "a/lib"))
			require.NoError(t, os.RemoveAll(c.source))
			assert.Equal(t, "mine", read(c.session(), "a/lib"))
		})
	}
}

func TestPackageGoesWholeAndScopeIsNotListed(t *testing.T) {
	c := newCaches(t)
	c.lists, c.only = true, "@*/*@*/**"
	for _, name := range []string{"@s/one@1/lib/a", "@s/one@1/b", "@s/other@1/a"} {
		c.replace(name, name)
	}
	assert.Equal(t, "@s/one@1/lib/a", read(c.session(), "@s/one@1/lib/a"))
	assert.ElementsMatch(t, []string{"lib", "b"}, list(c.session(), "@s/one@1"))
	assert.Equal(t, []string{"one@1"}, list(c.session(), "@s"))

	require.NoError(t, os.Remove(c.source+"/@s/one@1/b"))
	assert.Equal(t, []string{"lib"}, list(c.session(), "@s/one@1"))
	require.NoError(t, os.RemoveAll(c.source+"/@s/one@1"))
	list(c.session(), "@s/one@1")
	assert.NoDirExists(t, c.dir+"/@s/one@1")
}

func TestSessionsShareACache(t *testing.T) {
	c := newCaches(t)
	const files = 40
	for _, text := range []string{"cold", "replaced"} {
		for i := range files {
			c.replace(fmt.Sprint("a/", i), text)
		}
		var sessions sync.WaitGroup
		for range 3 {
			s := c.session()
			for range 2 {
				sessions.Go(func() {
					for i := range files {
						assert.Equal(t, text, read(s, fmt.Sprint("a/", i)))
					}
				})
			}
		}
		sessions.Wait()
		assert.Len(t, entriesOf(c.dir+"/a"), files)
	}
}

func TestSourceThatChangesMidCopyIsCopiedAgain(t *testing.T) {
	c := newCaches(t)
	c.replace("a/lib", "half")
	cache, err := openCache(c.dir, true)
	require.NoError(t, err)
	defer cache.Close()
	draft, _, err := cache.draft(c.source+"/a/lib", &format{clean: func(record []byte) []byte {
		if string(record) == "half" {
			c.write(c.source+"/a/lib", "the whole")
		}
		return record
	}})
	require.NoError(t, err)
	text, err := cache.ReadFile(draft)
	require.NoError(t, err)
	assert.Equal(t, "the whole", string(text))
}

const npmIndex = "index-v5/ab/cd/ef"

func npmLine(integrity, response string) string {
	return "\nsum\t" + `{"key":"k","integrity":"` + integrity + `","time":1,` +
		`"metadata":{"url":"https://me:DECOY@r.test/a&b",` +
		`"reqHeaders":{"accept":"*/*","authorization":"Bearer DECOY","x-own":"DECOY"},"resHeaders":{` + response + `}}}`
}

func TestRecordsLoseTheirCredentials(t *testing.T) {
	// pip 26 and uv wrote these against a mock registry that answered with Vary: Accept, Authorization, X-Own.
	recorded := func(name string) string {
		text, err := os.ReadFile("testdata/" + name)
		require.NoError(t, err)
		return string(text)
	}
	const login = "bWU6REVDT1lQVw=="
	readme := `{"readme":"db://user:pass@host","tarball":"https://r.test/@s/a.tgz"}`
	for _, each := range []struct{ name, text, want string }{
		{
			npmIndex, npmLine("a", `"vary":"Accept, Authorization","set-cookie":"DECOY"`),
			`{"url":"https://r.test/a&b","reqHeaders":{"accept":"*/*"},"resHeaders":{"vary":"Accept"}}`,
		},
		{npmIndex, npmLine("a", `"location":"https://cdn.test/a?x=DECOY"`), missing},
		{npmIndex, "DECOY in a later format", missing},
		{"content-v2/sha512/ab/cd/ef", `{"tarball": "https://me:DECOY@r.test/a.tgz"}`, missing},
		{"content-v2/sha512/ab/cd/ef", readme, readme},
		{"pnpm/v12/metadata/r.test/a.jsonl", `{"tarball":"https://r.test/a.tgz?v=1&token=DECOY"}`, missing},
		{"berry/metadata/npm/a.json", `{"tarball":"https://DECOY@r.test/a.tgz"}`, missing},
		{"npm-a/node_modules/a/.yarn-metadata.json", `{"resolved": "https://me:DECOY@r.test/a.tgz"}`, missing},
		{"npm-a/node_modules/a/lock.json", `{"resolved": "https://a:b@r.test"}`, "a:b@"},
		{"http-v2/a/b/c/d/e/f", recorded("pip-response"), "\xa4vary\xde\x00\x01\xa6Accept"},
		{"http/a/b/c/d/e/f", "cc=5,DECOY", missing},
		{"http-v2/a/b/c/d/e/f.body", `<a href="/a.whl?a=1&amp;X-Amz-Signature=DECOY">`, missing},
		{"http-v2/a/b/c/d/e/f.body", "PK ://a:b@c", "PK"},
		{"simple-v25/index/a/b.rkyv", recorded("uv-index.rkyv"), "application/vnd.pypi.simple.v1+json"},
		{"wheels-v6/url/a/b.http", recorded("uv-signed.http"), missing},
	} {
		c := newCaches(t)
		c.replace(each.name, each.text)
		got := read(c.session(), each.name)
		assert.Contains(t, got, each.want, each.name)
		assert.NotContains(t, got, "DECOY", each.name)
		assert.NotContains(t, got, login, each.name)

		// A session can forge a record that Sweep then reads.
		if f := formatOf("/" + each.name); f != nil {
			for i := range len(each.text) {
				f.clean([]byte(each.text[:i]))
				f.clean([]byte(each.text[:i] + "\xff" + each.text[i+1:]))
			}
		}
	}
}

func TestNpmIndexHasOnlyRepliesAboutPackages(t *testing.T) {
	for path, isKept := range map[string]bool{
		"/a": true, "/a/-/a-1.0.0.tgz": true, "/groups/1/-/packages/npm/a": true,
		"/-/whoami": false, "/-/npm/v1/tokens": false, "/groups/1/-/packages/npm/-/user/me": false,
	} {
		line := strings.Replace(npmLine("sum", ""), "/a&b", path, 1)
		assert.Equal(t, isKept, cleanNpmIndex([]byte(line)) != nil, path)
	}
}

func TestNpmIndexIsStillACopyOnceNpmHasReadIt(t *testing.T) {
	c := newCaches(t)
	c.replace(npmIndex, npmLine("first", "")+npmLine("second", ""))
	text := read(c.session(), npmIndex)
	require.NoError(t, os.WriteFile(c.dir+"/"+npmIndex, []byte(text[strings.LastIndex(text, "\n"):]), 0o644))
	c.replace(npmIndex, npmLine("third", ""))
	assert.Contains(t, read(c.session(), npmIndex), "third")
}

func TestSweepKeepsOnlyWhatSessionsMade(t *testing.T) {
	c := newCaches(t)
	c.only = "!**/index.db"
	c.write(c.source+"/a/copied", "same")
	for name, text := range map[string]string{
		"a/copied": "same", "b/own": "mine", "b/index.db": "DECOY", npmIndex: npmLine("kept", ""),
	} {
		c.write(c.dir+"/"+name, text)
	}
	require.NoError(t, os.Symlink(c.source, c.dir+"/b/out"))
	require.NoError(t, c.session().Sweep())
	assert.NoDirExists(t, c.dir+"/a")
	assert.ElementsMatch(t, []string{"own", "out"}, entriesOf(c.dir+"/b"))
	assert.Contains(t, read(c.session(), npmIndex), "kept")
	assert.NotContains(t, read(c.session(), npmIndex), "DECOY")
	assert.Equal(t, "same", read(c.session(), "a/copied"))
}
