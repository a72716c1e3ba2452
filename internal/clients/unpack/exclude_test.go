package unpack

import "testing"

func TestExcludes(t *testing.T) {
	const name = "app/conf/main.conf"
	for glob, want := range map[string]bool{
		"*.conf": true, "conf": true, "app/conf": true, "app/conf/": true, "./app": true, "**/main.*": true, name: true,
		"": false, "main": false, "conf/main.conf": false, "app/*.conf": false, "ap": false,
	} {
		if got := Excludes([]string{glob}, name); got != want {
			t.Errorf("%q excludes %s: %t", glob, name, got)
		}
	}
}
