package datasource

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"regexp"

	"trueup/internal/host"
)

const azureSeed = "/var/lib/cloud/seed/azure"

// provisioning is the content of ovf-env.xml, which is on a disc that is there for the first boot only.
type provisioning struct {
	HostName, UserName, UserPassword, CustomData, DisableSshPasswordAuthentication string

	Keys []struct{ Fingerprint, Value string } `xml:"SSH>PublicKeys>PublicKey"`
	text []byte
}

// readProvisioning reads the seed directory, or else the disc. It returns nil if there is neither.
func (m *Machine) readProvisioning() (*provisioning, error) {
	text, _ := directory(m.path(azureSeed))("ovf-env.xml") // it is seldom there
	drives, _ := filepath.Glob(m.path("/dev/sr[0-9]"))     // the pattern is valid
	for _, drive := range drives {
		if text == nil {
			text = m.environmentOn(drive)
		}
	}
	if text == nil {
		return nil, nil
	}
	var environment struct {
		Set provisioning `xml:"ProvisioningSection>LinuxProvisioningConfigurationSet"`
	}
	if err := xml.Unmarshal(text, &environment); err != nil {
		return nil, fmt.Errorf("ovf-env.xml: %w", err)
	}
	environment.Set.text = text
	return &environment.Set, nil
}

// minimalEnvironment has the elements without which waagent refuses the file.
const minimalEnvironment = `<?xml version="1.0" encoding="utf-8"?>
<Environment xmlns="http://schemas.dmtf.org/ovf/environment/1" xmlns:wa="http://schemas.microsoft.com/windowsazure">
 <wa:ProvisioningSection>
  <wa:Version>1.0</wa:Version>
  <wa:LinuxProvisioningConfigurationSet>
   <wa:ConfigurationSetType>LinuxProvisioningConfiguration</wa:ConfigurationSetType>
   <wa:HostName>%s</wa:HostName>
   <wa:UserName>%s</wa:UserName>
   <wa:DisableSshPasswordAuthentication>%s</wa:DisableSshPasswordAuthentication>
  </wa:LinuxProvisioningConfigurationSet>
 </wa:ProvisioningSection>
 <wa:PlatformSettingsSection>
  <wa:Version>1.0</wa:Version>
  <wa:PlatformSettings><wa:ProvisionGuestAgent>true</wa:ProvisionGuestAgent></wa:PlatformSettings>
 </wa:PlatformSettingsSection>
</Environment>
`

// handToAgent writes the copy of ovf-env.xml that waagent waits for, without the password. If there is no
// disc, an instance keeps the copy that it has, and otherwise gets one that is made from the metadata.
func (m *Machine) handToAgent(disc *provisioning, compute azureCompute, sameInstance bool) error {
	dir := cmp.Or(m.setting("Azure").Get("data_dir").Str(), "/var/lib/waagent")
	name := filepath.Join(dir, "ovf-env.xml")
	profile := compute.OSProfile
	text := fmt.Appendf(nil, minimalEnvironment, html.EscapeString(cmp.Or(profile.ComputerName, "localhost")),
		html.EscapeString(cmp.Or(profile.AdminUsername, m.DefaultUser, "root")), html.EscapeString(cmp.Or(profile.DisablePasswordAuthentication, "true")))
	if disc != nil {
		password := regexp.MustCompile(`(?s)(<(?:[\w.-]+:)?UserPassword(?:\s(?:[^>]*[^>/])?)?>).*(</(?:[\w.-]+:)?UserPassword\s*>)`)
		text = password.ReplaceAll(disc.text, []byte("${1}REDACTED${2}"))
	} else if sameInstance && m.exists(name) {
		return nil
	}
	if err := os.MkdirAll(m.path(dir), 0o700); err != nil {
		return err
	}
	return host.WriteWhole(m.path(name), host.Put{Content: host.Bytes(text), Attrs: host.Attrs{Mode: new(uint32(0o600))}})
}
