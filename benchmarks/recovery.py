"""How near the automatic scorecard comes to the true risk of synthetic loans, out of time.

uv run python benchmarks/recovery.py
"""

import numpy as np
from scipy.stats import ks_2samp

import loanscore

EARLY = [f"{year}Q{quarter}" for year in (2003, 2004) for quarter in (1, 2, 3, 4)]
LATE = [f"2005Q{quarter}" for quarter in (1, 2, 3, 4)]


def ks(is_bad, risk):
    return ks_2samp(risk[is_bad == 0], risk[is_bad == 1], "greater", method="asymp").statistic


def main():
    gaps = []
    print("seed  bad rate  true KS  model KS     gap")
    for seed in range(100, 110):
        # 80,000 loans, of which a build fits on 70%.
        early = loanscore.simulate_loans(EARLY, 10_000, seed)
        card = loanscore.build_scorecard(early.sample(fraction=0.7, seed=seed), "is_bad")
        late = loanscore.simulate_loans(LATE, 25_000, seed).drop_nulls("is_bad")
        is_bad = late["is_bad"].to_numpy()
        true, found = ks(is_bad, late["true_pd"].to_numpy()), ks(is_bad, card.predict(late))
        gaps.append(true - found)
        print(f"{seed:4} {early['is_bad'].mean():9.2%} {true:8.3f} {found:9.3f} {gaps[-1]:7.4f}")
    print(f"Gap: mean {np.mean(gaps):.4f}, largest {max(gaps):.4f}")


if __name__ == "__main__":
    main()
