package hardware

import "encoding/json"

// smartReport is the part of smartctl's JSON that counts.
type smartReport struct {
	Status *struct{ Passed bool } `json:"smart_status"`
	NVMe   *struct {
		Warning int   `json:"critical_warning"`
		Used    int   `json:"percentage_used"`
		Errors  int64 `json:"media_errors"`
	} `json:"nvme_smart_health_information_log"`
	ATA struct {
		Table []struct {
			attribute
			// Value is the maker's mark, which for wear goes down from 100.
			Value int
			Raw   struct{ Value int64 }
		}
	} `json:"ata_smart_attributes"`
}

// attribute has both, since makers give one number several meanings, and smartctl knows which a model has.
type attribute struct {
	ID   int
	Name string
}

const (
	// nvmeTooWarm is the one bit of the critical warning that says nothing of the disk's health.
	nvmeTooWarm = 1 << 1
	ownVerdict  = "says that it is failing"
)

// parseSMART returns the zero diagnosis if the disk has given no verdict, as when it sleeps or its USB adapter passes none on.
func parseSMART(text string) (d diagnosis) {
	var r smartReport
	if json.Unmarshal([]byte(text), &r) != nil || r.Status == nil {
		return d
	}
	d.answered = true
	if r.NVMe != nil {
		if r.NVMe.Warning&^nvmeTooWarm != 0 {
			d.failing = ownVerdict
		}
		d.wear, d.rated, d.errors = float64(r.NVMe.Used)/100, true, r.NVMe.Errors
		return d
	}
	for _, row := range r.ATA.Table {
		switch row.attribute {
		case attribute{5, "Reallocated_Sector_Ct"}, attribute{5, "Reallocate_NAND_Blk_Cnt"}, attribute{187, "Reported_Uncorrect"}:
			d.errors += row.Raw.Value
		case attribute{198, "Offline_Uncorrectable"}:
			if d.errors += row.Raw.Value; row.Raw.Value > 0 {
				d.failing = "has sectors that cannot be read"
			}
		case attribute{177, "Wear_Leveling_Count"}, attribute{202, "Percent_Lifetime_Remain"}, attribute{231, "SSD_Life_Left"}, attribute{233, "Media_Wearout_Indicator"}:
			if row.Value > 0 && row.Value <= 100 { // A model that keeps no such mark has 0.
				d.wear, d.rated = max(d.wear, float64(100-row.Value)/100), true
			}
		}
	}
	if !r.Status.Passed {
		d.failing = ownVerdict
	}
	return d
}
