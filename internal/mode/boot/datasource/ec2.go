package datasource

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/host"
)

func (m *Machine) isEC2() bool {
	if m.dmi("sys_vendor") == "Amazon EC2" || strings.HasPrefix(m.hardware("/sys/hypervisor/uuid"), "ec2") {
		return true
	}
	// One UUID in 4,096 starts with ec2 by chance, but on Amazon the serial does too.
	uuid := strings.ToLower(m.dmi("product_uuid"))
	serial := strings.ToLower(m.dmi("product_serial"))
	return strings.HasPrefix(serial, "ec2") && (strings.HasPrefix(uuid, "ec2") || strings.HasPrefix(swapUUID(uuid), "ec2"))
}

func (m *Machine) ec2() *Source { return &Source{Remote: true, Fetch: m.fetchEC2} }

// renewEC2Token gets the token that IMDSv2 wants with every request. There is no fallback to IMDSv1.
// A 403 means that the service has been turned off.
func (s *service) renewEC2Token(ctx context.Context) error {
	s.headers = map[string]string{"X-aws-ec2-metadata-token-ttl-seconds": "21600"}
	token, err := s.ask(ctx, http.MethodPut, "/latest/api/token", "")
	s.headers = map[string]string{"X-aws-ec2-metadata-token": string(token)}
	if err != nil {
		return fmt.Errorf("get a token: %v", err) //nolint:errorlint // its 404 must not pass for that of a file
	}
	return nil
}

func (m *Machine) fetchEC2(ctx context.Context, _ *Data) (*Data, error) {
	s := &service{
		Machine:  m,
		bases:    []string{linkLocal, "http://[fd00:ec2::254]"},
		timeout:  50,
		pause:    1,
		patience: 240,
	}
	s.denied = s.renewEC2Token
	f := &files{read: s.reader(ctx, "/2021-03-23/")}
	f.err = s.renewEC2Token(ctx)
	meta := &jinja.Dict{}
	placement := &jinja.Dict{}
	// get reads a value, and also keeps it for templates.
	get := func(into *jinja.Dict, path string) string {
		value := f.text("meta-data/" + path)
		if value != "" {
			into.Put(strings.TrimPrefix(path, "placement/"), jinja.Str(value))
		}
		return value
	}
	data := newData(host.Cloud{
		Provider:     "aws",
		InstanceID:   f.identity(get(meta, "instance-id")),
		InstanceType: get(meta, "instance-type"),
		Hostname:     get(meta, "local-hostname"),
		Region:       get(placement, "placement/region"),
		Zone:         get(placement, "placement/availability-zone"),
	})
	for _, path := range []string{"hostname", "local-ipv4", "public-ipv4", "public-hostname", "ami-id", "mac"} {
		get(meta, path)
	}
	for line := range strings.Lines(f.text("meta-data/public-keys/")) {
		index, _, _ := strings.Cut(line, "=")
		key := f.required("meta-data/public-keys/" + strings.Trim(index, "/\r\n") + "/openssh-key")
		data.Keys = append(data.Keys, string(key))
	}
	data.UserData = perhapsBase64(f.optional("user-data"))
	data.MetaData = []byte(jinja.JSON(meta.Put("placement", placement), jinja.JSONStyle{}))
	return data, f.err
}
