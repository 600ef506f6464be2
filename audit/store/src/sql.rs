//! Running a statement, which is written once, on either database.

use futures::future::BoxFuture;
use sqlx::sqlite::{SqliteConnection, SqliteRow};
use sqlx::{AssertSqlSafe, Executor, FromRow};

use crate::error::Error;
use crate::store::{Connection, Store};

/// What stands for `$1`, `$2` and so on.
#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    Null,
    Int(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

#[cfg(feature = "postgres")]
type OtherRow = sqlx::postgres::PgRow;
#[cfg(not(feature = "postgres"))]
type OtherRow = SqliteRow;

/// A tuple of columns.
pub(crate) trait Row:
    for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, OtherRow> + Send
{
}

impl<T> Row for T where T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, OtherRow> + Send {}

impl Store {
    pub(crate) async fn fetch<R: Row>(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
    ) -> Result<Vec<R>, Error> {
        let rows: Result<_, sqlx::Error> = match &mut self.connection {
            Connection::Sqlite(connection) => {
                let rows = on_sqlite(connection, sql, values).await?;
                rows.iter().map(R::from_row).collect()
            }
            #[cfg(feature = "postgres")]
            Connection::Postgres(connection) => {
                let rows = on_postgres(connection, sql, values).await?;
                rows.iter().map(R::from_row).collect()
            }
        };
        Ok(rows?)
    }

    /// The first row, if there is one.
    pub(crate) async fn fetch_one<R: Row>(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
    ) -> Result<Option<R>, Error> {
        Ok(self.fetch(sql, values).await?.into_iter().next())
    }

    pub(crate) async fn run(&mut self, sql: &str, values: &[Value<'_>]) -> Result<(), Error> {
        self.fetch::<()>(sql, values).await.map(drop)
    }

    pub(crate) async fn execute(&mut self, sql: &str) -> Result<(), Error> {
        self.run(sql, &[]).await
    }
}

fn on_sqlite<'a>(
    connection: &'a mut SqliteConnection,
    sql: &str,
    values: &[Value<'_>],
) -> BoxFuture<'a, sqlx::Result<Vec<SqliteRow>>> {
    let mut query = sqlx::query(AssertSqlSafe(sql));
    for value in values {
        query = match *value {
            Value::Null => query.bind(None::<i64>),
            Value::Int(number) => query.bind(number),
            Value::Text(text) => query.bind(text),
            Value::Bytes(bytes) => query.bind(bytes),
        };
    }
    connection.fetch_all(query)
}

#[cfg(feature = "postgres")]
fn on_postgres<'a>(
    connection: &'a mut sqlx::PgConnection,
    sql: &str,
    values: &[Value<'_>],
) -> BoxFuture<'a, sqlx::Result<Vec<OtherRow>>> {
    connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(with_literals(sql, values))))
}

/// `($1, $2), ($3, $4)` for two rows of two columns.
pub(crate) fn rows_of_places(rows: usize, columns: usize) -> String {
    let row = |row| {
        let first = row * columns + 1;
        format!(
            "({})",
            list((first..first + columns).map(|place| format!("${place}")))
        )
    };
    list((0..rows).map(row))
}

/// Items with commas between them.
pub(crate) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

/// A pooler may hand each message to another session, which would lack a prepared statement. So
/// Postgres gets the values in the statement itself. They are escaped, so none is read as SQL.
#[cfg(feature = "postgres")]
fn with_literals(sql: &str, values: &[Value<'_>]) -> String {
    let mut pieces = sql.split('$');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let place = piece
            .strip_suffix(rest)
            .and_then(|digits| digits.parse::<usize>().ok());
        let literal = match place.and_then(|place| values.get(place.checked_sub(1)?)) {
            Some(Value::Null) => "NULL".into(),
            Some(Value::Int(number)) => format!("'{number}'::bigint"),
            Some(Value::Text(text)) => text_literal(text),
            Some(Value::Bytes(bytes)) => format!("decode('{}', 'hex')", hex::encode(bytes)),
            None => {
                filled.extend(["$", piece]);
                continue;
            }
        };
        filled.extend([&literal, rest]);
    }
    filled
}

/// Only a literal takes the collation of the column that it is compared with. The result of
/// `convert_from` has "C", by which a comparison misses the index, and disagrees with `ORDER BY`.
#[cfg(feature = "postgres")]
fn text_literal(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_ascii_alphanumeric() || !character.is_ascii() {
            escaped.push(character);
        } else {
            escaped += &format!("\\x{:02x}", u32::from(character));
        }
    }
    format!("E'{escaped}'::text")
}
