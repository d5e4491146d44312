package seed_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/base/redact"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

const (
	chartName  = "Shop-front-1.0.0+b2.tgz"
	chartBlock = homeBlock + "  charts: [{name: shop, chart: " + chartName + ", values: {password: hunter2}}]\n"
)

var packedChart = gzipped("a chart")

func expectChart(t *testing.T, where string, s *seed.Seed, err error) {
	t.Helper()
	if err != nil || len(s.Mistakes) > 0 || string(s.Config.Charts[0].Archive) != packedChart {
		t.Fatalf("%s: got %+v, %v", where, s, err)
	}
}

func TestAChartsFileTravelsWithTheSeed(t *testing.T) {
	dir := folder(t, texts{"user-data": chartBlock, strings.ToUpper(chartName): packedChart, "photos.tgz": "not named"})
	s, err := seed.Read(filepath.Join(dir, "user-data"))
	expectChart(t, "beside a file", s, err)
	s, err = seed.Read(dir)
	expectChart(t, "in a folder", s, err)
	if len(s.Files) != 2 {
		t.Errorf("the files are %v", s.Files)
	}
	s, err = seed.Parse(s.Files)
	expectChart(t, "as a node keeps it", s, err)

	joining, _ := derived(t, s, seed.ForJoining)
	iso, err := os.Create(filepath.Join(dir, "cidata.iso"))
	if err == nil {
		defer iso.Close()
		err = joining.Files.WriteISO(iso)
	}
	if err == nil {
		s, err = seed.Read(iso.Name())
	}
	expectChart(t, "on an ISO", s, err)

	card, err := os.OpenFile(image(t, nil, "mkfs.vfat -C -F 32 $OUT 40000"), os.O_RDWR, 0)
	if err == nil {
		defer card.Close()
		err = joining.Files.WriteToImage(card)
	}
	if err == nil {
		s, err = seed.Read(card.Name())
	}
	expectChart(t, "on a card", s, err)

	for _, script := range []string{isoScript, fatScript} {
		s, err = seed.Read(image(t, texts{"user-data": chartBlock, chartName: packedChart}, script))
		expectChart(t, script, s, err)
	}

	s, err = seed.Parse(texts{"meta-data": "local-hostname: a", chartName: gzipped("another"), "2/user-data": chartBlock, "2/" + chartName: packedChart}.files())
	expectChart(t, "in a second source", s, err)
}

func TestAMissingChartStopsNoBootButIsNotPassedOn(t *testing.T) {
	s, err := seed.Read(folder(t, texts{"user-data": chartBlock}))
	if err != nil || len(s.Mistakes) != 1 || s.Mistakes[0].Key != "charts" || !strings.Contains(s.Mistakes[0].Message, "user-data:4: charts: "+chartName+" is not beside the seed") {
		t.Fatalf("got %+v, %v", s, err)
	}
	if _, _, err := s.Derive(seed.ForJoining); err == nil {
		t.Error("a seed is built without the file")
	}
}

func TestChartsReachNeitherWorkersNorTheLastRelease(t *testing.T) {
	s := parsed(t, texts{"user-data": chartBlock, chartName: packedChart})
	worker, leftOut := derived(t, s, seed.ForWorkers)
	if !slices.Contains(leftOut, "charts") {
		t.Errorf("left out: %v", leftOut)
	}
	for _, files := range []seed.Files{worker.Files, seed.Kept{Files: s.Files}.ForFormat1()} {
		if text := string(files["user-data"]); files[chartName] != nil || strings.Contains(text, "charts") || strings.Contains(text, "hunter2") {
			t.Errorf("%v has %s", files, text)
		}
	}
}

func TestOnlyAChartsSecretValuesLeaveTheLogs(t *testing.T) {
	r := redact.New(parsed(t, texts{"user-data": homeBlock + `  charts:
  - name: shop
    chart: oci://example.net/shop
    values:
      auth: {adminPassword: hunter, existingSecret: shop-login, password: 471147}
      secrets: {database: nested-hunter}
      env: [{name: API_TOKEN, value: env-hunter}, {name: COLOUR, value: turquoise}]
      settings: "level = debug\npassword = text-hunter"
      imagePullSecrets: [{name: registry-login}]
      storageClass: local-path
`}).Secrets()...)
	if got := r.Text("hunter 471147 nested-hunter env-hunter text-hunter"); strings.Trim(strings.ReplaceAll(got, "[redacted]", ""), " ") != "" {
		t.Errorf("the secrets became %q", got)
	}
	if line := "shop-login, turquoise, registry-login, local-path, API_TOKEN"; r.Text(line) != line {
		t.Errorf("what is no secret became %q", r.Text(line))
	}
}
