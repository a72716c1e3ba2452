package ansible

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"trueup/internal/input/inventory"
)

// seal encrypts as ansible-vault does.
func seal(t *testing.T, text string) string {
	password, err := readPassword()
	if err != nil {
		t.Fatal(err)
	}
	keys, _ := pbkdf2.Key(sha256.New, password, []byte("salt"), 10_000, 80)
	padding := aes.BlockSize - len(text)%aes.BlockSize
	data := append([]byte(text), bytes.Repeat([]byte{byte(padding)}, padding)...)
	block, _ := aes.NewCipher(keys[:32])
	cipher.NewCTR(block, keys[64:]).XORKeyStream(data, data)
	mac := hmac.New(sha256.New, keys[32:64])
	mac.Write(data)
	return fmt.Sprintf("%s1.1;AES256\n%x\n", vaultHeader, fmt.Sprintf("%x\n%x\n%x", "salt", mac.Sum(nil), data))
}

func TestEncryptedFilesChangeNoSettingUnnoticed(t *testing.T) {
	t.Setenv(passwordVariable, "testdata/password")
	const vault, byIP = "group_vars/app/vault.yml", "ip: 127.0.0.5\nansible_host: '{{ ip }}'"
	// push and exec are the address of the host, or a part of the error.
	for _, c := range []struct{ plain, path, secret, host, push, exec string }{
		{byIP + "\npw: '{{ vault_pw }}'", vault, "vault_pw: x", "app1", "127.0.0.5", "127.0.0.5"},
		{`ansible_host: "{{ vault_ip | default('127.0.0.5') }}"`, vault, "vault_ip: 127.0.0.6", "app1", "vault_ip is in no plain file", "vault_ip is in no plain file"},
		{byIP, vault, "ip: 127.0.0.6", "app1", "ansible_host depends on an encrypted", "127.0.0.5"},
		{byIP, vault, "ip: 127.0.0.5", "app1", "127.0.0.5", "127.0.0.5"},
		{"p: 1\ntrueup_exports: {port: '{{ p }}'}", vault, "p: 2", "proxy", "trueup_exports depends on an encrypted", "proxy"},
		{byIP, "host_vars/app1.yml", "ansible_host: 127.0.0.6", "app1", "ansible_host cannot be encrypted", "host_vars/app1.yml may say how to reach it"},
		{byIP, "host_vars/app1.yml", "ansible_host: 127.0.0.6", "proxy", "ansible_host cannot be encrypted", "proxy"},
		{byIP, "host_vars/app1.yml", "pw: x", "app1", "127.0.0.5", "may say how to reach it"},
		{byIP, "group_vars/all.yml", "ansible_become: false", "app1", "ansible_become cannot be encrypted", "may say how to reach it"},
	} {
		dir := t.TempDir()
		for name, text := range map[string]string{"hosts": "proxy\n[app]\napp1\n", "group_vars/app/vars.yml": c.plain, c.path: seal(t, c.secret)} {
			path := filepath.Join(dir, name)
			_ = os.MkdirAll(filepath.Dir(path), 0o700)
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		reach := func(inv *inventory.Inventory) string {
			hosts, err := inv.Select([]string{c.host}, nil)
			if err != nil {
				return err.Error()
			}
			return hosts[0].Address
		}
		r, inv := read(filepath.Join(dir, "hosts"))
		got := reach(inv)
		r.Layers(inv.Named(c.host))
		for _, d := range r.Diagnostics() {
			got = d.Summary
		}
		if !strings.Contains(got, c.push) {
			t.Errorf("%+v: a push gets %s", c, got)
		}
		inv, diags := inventory.Read(filepath.Join(dir, "hosts"), Format{})
		if got := reach(inv); !strings.Contains(got, c.exec) || len(diags) != 1 || !strings.Contains(diags[0].Detail, c.path) {
			t.Errorf("%+v: exec gets %s and %+v", c, got, diags)
		}
	}
}
