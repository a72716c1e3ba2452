package boot

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/mode/firstboot"
	"trueup/internal/statedir"
)

// These are the files that other tools look for, where cloud-init has them.
const (
	cloudDir      = "/var/lib/cloud"
	cloudRunDir   = "/run/cloud-init"
	publicData    = cloudRunDir + "/instance-data.json"
	sensitiveData = cloudRunDir + "/instance-data-sensitive.json"
)

// redact takes out of metadata what some platforms put there for root alone.
func redact(v jinja.Value, secret *regexp.Regexp) jinja.Value {
	if list, ok := v.(*jinja.List); ok {
		for _, item := range list.Items {
			redact(item, secret)
		}
	}
	d, _ := v.(*jinja.Dict)
	for key, value := range d.All() {
		redact(value, secret)
		if secret.MatchString(jinja.Text(key)) {
			d.Set(key, jinja.Str("redacted for non-root user"))
		}
	}
	return v
}

func (b *booter) publish(plan *cloudconfig.Plan) error {
	b.status.Source = b.instance.Source
	b.status.InstanceID = b.instance.InstanceID
	for _, warning := range b.instance.Warnings {
		b.note(diag.Diagnostic{Severity: diag.Warning, Summary: warning})
	}
	link := cloudDir + "/instance"
	own := cloudDir + "/instances/" + strings.ReplaceAll(url.PathEscape(b.instance.InstanceID), "..", "__")
	err := errors.Join(os.MkdirAll(own, 0o755), os.RemoveAll(own+"/boot-finished"), os.RemoveAll(cloudRunDir+"/result.json"))
	if target, _ := os.Readlink(link); target != own { // anything else there is replaced
		err = errors.Join(err, os.RemoveAll(link), os.Symlink(own, link))
	}
	writer := host.NewWriter(host.NewReader(), host.Unjournalled{})
	err = errors.Join(err, writer.Relabel(context.Background(), host.LabelSearch{Root: cloudDir, Recursive: true}))
	if plan.Values != nil {
		err = errors.Join(err, os.WriteFile(firstboot.ValuesFollowPath, nil, 0o644))
	}
	style := jinja.JSONStyle{Sorted: true, Indent: 1}
	secret := regexp.MustCompile(`(?i)pass|secret|token|seed|auth_key|credential|startup.script|^merged_|(user|vendor|custom|instance|project).?data`)
	return errors.Join(err,
		statedir.PublishCloud(b.instance.Cloud),
		writeWhole(own+"/user-data.txt", b.instance.UserData, 0o600),
		writeWhole(cloudDir+"/data/instance-id", []byte(b.instance.InstanceID+"\n"), 0o644),
		writeWhole(cloudRunDir+"/cloud-id", []byte(b.instance.Provider+"\n"), 0o644),
		writeWhole(sensitiveData, []byte(jinja.JSON(b.input().InstanceData(), style)+"\n"), 0o600),
		writeWhole(publicData, []byte(jinja.JSON(redact(b.input().InstanceData(), secret), style)+"\n"), 0o644))
}

// Lines words findings as a line each.
func Lines(diags []diag.Diagnostic) []string {
	lines := []string{}
	for _, d := range diags {
		line := strings.TrimSuffix(d.Summary+": "+d.Detail, ": ")
		if d.File != "" {
			line = fmt.Sprintf("%s:%d: %s", d.File, d.Line, line)
		}
		lines = append(lines, line)
	}
	return lines
}

func (b *booter) publishResult() (err error) {
	type v1 struct {
		Datasource string   `json:"datasource"`
		Errors     []string `json:"errors"`
	}
	if b.instance != nil {
		err = writeWhole(cloudDir+"/instance/boot-finished", []byte(uptime()+" - "+time.Now().Format(time.RFC1123Z)+" - trueup\n"), 0o644)
	}
	result := map[string]v1{"v1": {b.status.Source, Lines(b.status.Errors)}}
	return errors.Join(err, writeJSON(cloudDir+"/data/result.json", result, 0o644), writeJSON(cloudRunDir+"/result.json", result, 0o644))
}

// InstanceData returns what `cloud-init query` can be asked. Root also gets the user-data.
func InstanceData() (*jinja.Dict, error) {
	path := publicData
	if os.Geteuid() == 0 {
		path = sensitiveData
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("this boot has no instance data: %w", err)
	}
	data, ok := jinja.FromYAML(new(yaml11.Findings).Parse(yaml11.Source{Text: text}), false).(*jinja.Dict)
	if !ok {
		return nil, errors.New(path + " is damaged")
	}
	if dir, err := statedir.Default(); err == nil && os.Geteuid() == 0 {
		if kept, _ := readInstance(dir); kept != nil { // the rest can be answered without it
			data.Put("userdata", jinja.Str(kept.UserData)).Put("vendordata", jinja.Str(kept.VendorData))
		}
	}
	return cloudconfig.Variables(data), nil
}

// Per runs a command once for the machine or the instance, as cloud-init-per does, and returns its exit code.
func Per(frequency, name string, argv []string) (int, error) {
	mark, err := perMark(frequency, name)
	if err != nil {
		return 0, err
	}
	if _, err := os.Stat(mark); err == nil {
		return 0, nil
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	code := cmd.ProcessState.ExitCode()
	if mark == "" {
		return code, nil
	}
	return code, writeWhole(mark, fmt.Appendln(nil, code), 0o644)
}

// perMark returns the file that says that a command has run, or "" for one that always runs.
func perMark(frequency, name string) (string, error) {
	file := "/sem/bootper." + strings.ReplaceAll(url.PathEscape(name), "-", "_") + "." + frequency
	switch frequency {
	case "once":
		return cloudDir + file, nil
	case "instance":
		return cloudDir + "/instance" + file, nil
	case "always":
		return "", nil
	}
	return "", errors.New("the frequency is once, instance or always")
}
