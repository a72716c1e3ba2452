package datasource

import (
	"slices"
	"testing"
)

const (
	settingsFile = "/etc/cloud/cloud.cfg.d/90.cfg"
	seedVolume   = "/dev/disk/by-label/cidata/"
	noneSettings = "\ndatasource: {None: {userdata_raw: U, metadata: {local-hostname: h, instance-id: x}}}"
)

func TestImageSettings(t *testing.T) {
	openStack := func() answers { return answers{"GET /openstack/latest/meta_data.json": {`{"uuid": "u"}`}} }
	runCases(t, map[string]sourceCase{
		"a source that is not listed is not asked": {
			files: texts{"sys_vendor": "Amazon EC2", settingsFile: "datasource_list: [NoCloud, GCE, None]"}, want: "^none$",
		},
		"the list gives the order": {
			files:   texts{"product_name": "OpenStack Nova", seedVolume + "meta-data": "", settingsFile: "datasource_list: [MAAS, OpenStack, NoCloud]"},
			answers: openStack(), want: "^openstack {",
		},
		"the only source needs no signs": {
			files:   texts{settingsFile: "datasource_list: [OpenStack, None]\ndatasource: {OpenStack: {metadata_urls: ['http://own.test/'], timeout: soon}}"},
			answers: openStack(), host: "^(http://own.test ?)+$", want: `^openstack {.*warnings=.*90.cfg:2: .*timeout`,
		},
		"the command line wins": {
			files: texts{"/proc/cmdline": "ci.datasource=OpenStack", settingsFile: "datasource_list: [Ec2]"}, answers: openStack(), want: "^openstack {",
		},
		"a copy of EC2 without tokens": {
			files: texts{settingsFile: "datasource_list: [Ec2]"}, answers: answers{"GET /2009-04-04/meta-data/instance-id": {"i-1"}}, want: "^ec2 {aws i-1",
		},
		"an unknown source":      {files: texts{settingsFile: "datasource_list: [MAAS]"}, want: "fails: trueup cannot read MAAS"},
		"a seed that is missing": {files: texts{settingsFile: "datasource_list: [NoCloud]"}, want: "^none$"},
		"None":                   {files: texts{settingsFile: "datasource_list: [None]" + noneSettings}, want: `^none {none iid-datasource-none  h .*user="U"`},
		"None after another":     {files: texts{settingsFile: "datasource_list: [NoCloud, None]"}, want: `^none {none iid-datasource-none`},
		"None replaces no seed":  {files: texts{settingsFile: "datasource_list: [NoCloud, None]" + noneSettings}, previous: "nocloud", want: `^none$`},
		"seedfrom": {
			files: texts{settingsFile: "datasource: {NoCloud: {seedfrom: 'file:///boot/fw'}}", "/boot/fw/meta-data": "instance-id: a", "/boot/fw/user-data": "U"},
			want:  `^nocloud {nocloud a .*user="U"`,
		},
		"seedfrom to nowhere": {files: texts{settingsFile: "datasource: {NoCloud: {seedfrom: /boot/fw/}}"}, want: "fails: /boot/fw/: meta-data"},
		"seedfrom in meta-data": {
			files:   texts{seedVolume + "meta-data": "instance-id: a\nseedfrom: http://seed/", seedVolume + "user-data": "old"},
			answers: answers{"GET /meta-data": {"503", "{instance-id: b, local-hostname: h}"}, "GET /user-data": {"U"}}, want: `{nocloud a  h .*user="U"`,
		},
		"a seed in the settings": {
			files: texts{settingsFile: "datasource: {NoCloud: {user-data: U, meta-data: {instance-id: 007}}}"}, want: `{nocloud 007 .*user="U"`,
		},
		"another label": {
			files: texts{settingsFile: "datasource: {NoCloud: {fs_label: boot}}", "/dev/disk/by-label/boot/meta-data": "", "/dev/disk/by-label/boot/user-data": "U"},
			want:  `{nocloud nocloud .*user="U"`,
		},
		"no label": {files: texts{settingsFile: "datasource: {NoCloud: {fs_label: null}}", seedVolume + "meta-data": ""}, want: "^none$"},
	})
}

func TestNoneStandsInOnlyForANewMachine(t *testing.T) {
	p := newPlatform(t, texts{settingsFile: "datasource_list: [Ec2, None]" + noneSettings}, nil)
	if p.Detect(t.Context(), "").Fallback == nil || p.Detect(t.Context(), "ec2").Fallback != nil {
		t.Error("None must follow EC2 only if that has never answered")
	}
}

func TestSeedWaitsForItsFilesystem(t *testing.T) {
	p := newPlatform(t, texts{
		settingsFile: "datasource: {NoCloud: {seedfrom: 'file:///boot/firmware'}}",
		"/etc/fstab": "a / ext4\nb /boot/firmware vfat\nc /boot ext4\nd /boot/firm ext4\n",
	}, nil)
	p.summary(t, nil)
	if want := []string{"systemctl start /boot/firmware"}; !slices.Equal(p.ran, want) {
		t.Errorf("it has run %q", p.ran)
	}
}
