package datasource

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/host"
)

func (m *Machine) ec2() *Source {
	return &Source{Remote: true, Fetch: func(ctx context.Context, _ *Data) (*Data, error) {
		s := &service{Machine: m, bases: []string{linkLocal, "http://[fd00:ec2::254]"}, timeout: 50, pause: 1, patience: 240}
		// There is no way back to IMDSv1. A 403 means that the service has been turned off.
		s.denied = func(ctx context.Context) error {
			s.headers = map[string]string{"X-aws-ec2-metadata-token-ttl-seconds": "21600"}
			token, err := s.ask(ctx, http.MethodPut, "/latest/api/token", "")
			s.headers = map[string]string{"X-aws-ec2-metadata-token": string(token)}
			if err != nil {
				return fmt.Errorf("get a token: %v", err) //nolint:errorlint // its 404 must not pass for that of a file
			}
			return nil
		}
		f := &files{read: s.reader(ctx, "/2021-03-23/"), err: s.denied(ctx)}
		meta := &jinja.Dict{}
		placement := &jinja.Dict{}
		get := func(into *jinja.Dict, path string) string {
			value := f.text("meta-data/" + path)
			if value != "" {
				into.Put(strings.TrimPrefix(path, "placement/"), jinja.Str(value))
			}
			return value
		}
		data := newData(host.Cloud{
			Provider: "aws", InstanceID: f.identity(get(meta, "instance-id")), InstanceType: get(meta, "instance-type"), Hostname: get(meta, "local-hostname"),
			Region: get(placement, "placement/region"), Zone: get(placement, "placement/availability-zone"),
		})
		for _, path := range []string{"hostname", "local-ipv4", "public-ipv4", "public-hostname", "ami-id", "mac"} {
			get(meta, path)
		}
		for line := range strings.Lines(f.text("meta-data/public-keys/")) {
			index, _, _ := strings.Cut(line, "=")
			data.Keys = append(data.Keys, string(f.required("meta-data/public-keys/"+strings.Trim(index, "/\r\n")+"/openssh-key")))
		}
		data.UserData = perhapsBase64(f.optional("user-data"))
		data.MetaData = []byte(jinja.JSON(meta.Put("placement", placement), jinja.JSONStyle{}))
		return data, f.err
	}}
}
