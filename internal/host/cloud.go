package host

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/zclconf/go-cty/cty"
)

// CloudFactsPath is where a boot leaves its Cloud, for every user to read.
const CloudFactsPath = "/var/lib/cloud/instance/facts.json"

// Cloud is what a platform has said of this machine. Its JSON is a stored format.
type Cloud struct {
	Provider     string `json:"provider"`
	InstanceID   string `json:"instance_id"`
	InstanceType string `json:"instance_type"`
	Hostname     string `json:"hostname"`
	Region       string `json:"region"`
	Zone         string `json:"zone"`
}

// ReadCloud returns what the last boot has learnt, which may be nothing.
func ReadCloud() (c Cloud, err error) {
	data, err := os.ReadFile(CloudFactsPath)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	if err != nil {
		return c, fmt.Errorf("%s: %w", CloudFactsPath, err)
	}
	return c, nil
}

func cloudFacts() []Fact {
	fact := func(name string, pick func(Cloud) string) Fact {
		return Fact{"cloud." + name, func(*Reader) (cty.Value, error) {
			c, err := ReadCloud()
			if pick(c) == "" {
				return cty.NullVal(cty.String), err
			}
			return cty.StringVal(pick(c)), nil
		}}
	}
	return []Fact{
		fact("provider", func(c Cloud) string { return c.Provider }),
		fact("instance_id", func(c Cloud) string { return c.InstanceID }),
		fact("instance_type", func(c Cloud) string { return c.InstanceType }),
		fact("hostname", func(c Cloud) string { return c.Hostname }),
		fact("region", func(c Cloud) string { return c.Region }),
		fact("zone", func(c Cloud) string { return c.Zone }),
	}
}
