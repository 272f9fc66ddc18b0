// A made-up film club, to try the console without a file.

const GENRES = {
  "Sci-Fi": "Orbit Signal Comet Android Nebula Station Voyager Reactor",
  Comedy: "Wedding Picnic Neighbour Holiday Uncle Bakery Reunion Roommate",
  Thriller: "Witness Alibi Ransom Cipher Informant Verdict Heist Stranger",
  Family: "Puppy Treehouse Dragon Circus Snowman Lighthouse Pony Kite",
  Western: "Canyon Sheriff Stagecoach Outlaw Saloon Ranch Frontier Saddle",
  Romance: "Letter Promise Waltz Summer Kiss Balcony Bouquet Serenade",
  Horror: "Cellar Phantom Scarecrow Crypt Curse Attic Howl Seance",
  Documentary: "Glacier Harvest Reef Migration Archive Volcano Rainforest Expedition",
};
const ADJECTIVES = ["Last", "Silent", "Second", "Crimson", "Midnight", "Lost", "Accidental"];
const MEMBERS = 800;

/** Two files: ratings by members who each favour a genre, and the films. They are the same every time. */
export function sampleFiles() {
  let state = 1;
  const random = () => (state = (state * 48271) % 2147483647) / 2147483647;
  const pick = (list, skew = 1) => list[Math.floor(list.length * random() ** skew)];

  const films = [["movieId", "title", "year", "genres"]];
  const shelves = Object.entries(GENRES).map(([genre, nouns]) =>
    `${nouns} ${nouns} ${nouns}`.split(" ").map((noun, at) => {
      const title = `The ${ADJECTIVES[(films.length + at) % ADJECTIVES.length]} ${noun}`;
      films.push([films.length, title, 1980 + Math.floor(45 * random()), genre + pick(["", "|Drama", "|Adventure"])]);
      return films.length - 1;
    }),
  );
  const ratings = [["userId", "movieId", "rating", "date"]];
  for (let member = 1; member <= MEMBERS; member++) {
    const favourite = pick(shelves);
    const watched = new Set(Array.from({ length: 18 }, () => pick(random() < 0.8 ? favourite : pick(shelves), 1.6)));
    for (const film of watched) {
      const date = new Date(Date.UTC(2026, 0, 1 + 180 * random())).toISOString().slice(0, 10);
      ratings.push([member, film, pick(favourite.includes(film) ? [3, 4, 5, 5] : [1, 2, 3]), date]);
    }
  }
  const file = (name, rows) => new File([rows.join("\n")], name, { lastModified: 0 });
  return [file("film-club.csv", ratings), file("films.csv", films)];
}
