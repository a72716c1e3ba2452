package certs

import (
	"crypto"
	"crypto/x509"
	"strings"
	"testing"
	"time"
)

func issued(t *testing.T, r Request) (*x509.Certificate, crypto.Signer) {
	t.Helper()
	key, err := NewKey(DefaultKeyType)
	if err != nil {
		t.Fatal(err)
	}
	cert, err := r.Issue(key, nil)
	if err != nil {
		t.Fatal(err)
	}
	return cert, key
}

func TestWhyACertificateIsRenewed(t *testing.T) {
	start := time.Now()
	authority := func(lifetime time.Duration) *Authority {
		cert, key := issued(t, Request{CommonName: "CA", IsCA: true, Lifetime: lifetime, Now: start})
		return &Authority{Chain: Chain{cert}, Key: key}
	}
	declared := Request{Names: []string{"a.test", "::1"}, Issuer: authority(1000 * Day), Now: start}
	cert, key := issued(t, declared)
	for _, test := range []struct {
		change func(*Request)
		want   string
	}{
		{func(r *Request) { r.Names = []string{"::1", "a.test", "a.test"} }, ""},
		{func(r *Request) { r.Now = start.Add(240 * Day) }, ""},
		{func(r *Request) { r.Lifetime = 700 * Day }, ""},
		{func(r *Request) { r.Now = start.Add(245 * Day) }, "it expires"},
		{func(r *Request) { r.Now = start.Add(-Day) }, "it is not valid before"},
		{func(r *Request) { r.Lifetime = 90 * Day }, "it lasts until"},
		{func(r *Request) { r.Names = []string{"a.test"} }, "its names"},
		{func(r *Request) { r.Organization = "b" }, "its subject"},
		{func(r *Request) { r.Usages = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }, "it has other usages"},
		{func(r *Request) { r.IsCA = true }, "it is not a CA's"},
		{func(r *Request) { r.Issuer = nil }, "its issuer"},
		{func(r *Request) { r.Issuer = authority(1000 * Day) }, "its issuer"},
	} {
		r := declared
		test.change(&r)
		if got := r.WhyRenew(cert, key); !strings.HasPrefix(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}

	declared.Issuer = authority(5 * Day)
	cert, key = issued(t, declared)
	if why := declared.WhyRenew(cert, key); why != "" || !cert.NotAfter.Equal(declared.Issuer.Chain[0].NotAfter) {
		t.Errorf("under a CA that expires first, it lasts until %s, and is renewed since %q", cert.NotAfter, why)
	}
	if declared.Issuer.CheckValid(start.Add(6*Day)) == nil {
		t.Error("an expired CA is taken")
	}
}

func TestCanonicalName(t *testing.T) {
	for name, want := range map[string]string{
		"Shop.Test.": "shop.test", "*.a.test": "*.a.test", "0:0::1": "::1", "::ffff:10.0.0.1": "10.0.0.1",
		"": "", "*": "", "a.*.test": "", "a..test": "", "-a.test": "", "10.0.0.256": "", "fe80::1%eth0": "", "bücher.test": "", "a.test:443": "",
	} {
		if got, err := CanonicalName(name); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %q, %v", name, got, err)
		}
	}
}
