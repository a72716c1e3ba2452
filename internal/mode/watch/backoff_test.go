package watch

import (
	"testing"
	"time"
)

func TestBackoff(t *testing.T) {
	const s = time.Second
	for name, test := range map[string]struct {
		// repairs has "." for one that works, "x" for one that fails, "m" for a mend by somebody else and "_" for a long calm.
		repairs string
		delay   time.Duration
		isFight bool
	}{
		"a few come at once":             {repairs: "...."},
		"then it is a fight":             {repairs: ".....", delay: s, isFight: true},
		"the delay doubles":              {repairs: "........", delay: 8 * s, isFight: true},
		"up to a limit":                  {repairs: "................................................................................", delay: maxDelay, isFight: true},
		"a calm ends the fight":          {repairs: "........_."},
		"a failure waits at once":        {repairs: "x", delay: s},
		"failures double, and no fight":  {repairs: "xxxxxx", delay: 32 * s},
		"a success forgets the failures": {repairs: "xxxxxx."},
		"so does a mend":                 {repairs: "xxxxxxm"},
		"but flapping is a fight":        {repairs: "xmxmxmxmxm", delay: s, isFight: true},
	} {
		var b backoff
		now := time.Now()
		for _, repair := range test.repairs {
			now = later(now, b.until)
			if repair == '_' {
				now = now.Add(2 * calmTime)
				continue
			}
			if repair == 'm' {
				b = b.mended(now)
				continue
			}
			b = b.after(repair == 'x', now)
		}
		if b.until.Sub(now) != test.delay || b.isFight() != test.isFight {
			t.Errorf("%s: the delay is %s, and isFight is %t", name, b.until.Sub(now), b.isFight())
		}
	}
}
