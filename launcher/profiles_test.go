package launcher

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/contain/contain/internal/front/profile"
)

func TestEachSettingOfAProfileReachesItsPublicField(t *testing.T) {
	loaded := profile.Settings{
		Name: "all", Private: []string{"/tmp"}, Loopback: true, Live: true, Journal: true, Proxy: NoProxy,
		Seeds: []profile.Seed{{Dir: "/a"}}, Secrets: []profile.Secret{{Name: "TOKEN"}}, Limits: Limits{CPUs: 1},
		Domains: []string{"example.test"}, Preferences: []string{"test.example"},
	}
	public := reflect.ValueOf(settingProfileOf(loaded))
	for field := range reflect.TypeOf(loaded).Fields() {
		assert.False(t, public.FieldByName(field.Name).IsZero(), field.Name)
	}
}
